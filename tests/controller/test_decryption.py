"""From files that the real sops wrote to the data that the cluster is given."""

import asyncio
import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from reconciler.controller.decryption.key_services import permitted
from reconciler.controller.decryption.secrets import CannotDecrypt, EncryptedSecrets
from reconciler.controller.decryption.sops import Sops
from reconciler.controller.objects.secrets import SecretValues
from reconciler.core.objects import ObjectKey
from reconciler.repository.loader import Loader
from reconciler.spec.reader import read_documents
from tests.support.documents import (
    SHOP,
    configured_pod,
    deployment,
    document,
    files_of,
    resolved,
    secret,
    service,
    text,
    valid,
)
from tests.support.sops import AgeKey

pytestmark = pytest.mark.program

KEYS = ObjectKey("", "Secret", "shop", "keys")
PASSWORD = "correct horse"


@pytest.fixture
def key(tmp_path, monkeypatch):
    key = AgeKey(tmp_path)
    monkeypatch.setenv("PATH", str(key.bin), prepend=os.pathsep)
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(key.path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("VAULT_ADDR", raising=False)
    return key


@pytest.fixture
def other_key(tmp_path):
    return AgeKey(tmp_path, "other")


def encoded(plain):
    return base64.b64encode(plain.encode()).decode()


def parsed(content):
    return read_documents(content.encode(), "")[0].value


def data_of(repository):
    """Of its only Secret."""
    (entry,) = repository.config.values()
    applied = asyncio.run(EncryptedSecrets({}).object_to_apply(entry, dry_run=False))
    assert applied.keys() == {"apiVersion", "kind", "metadata", "data"} | applied.keys() & {"type"}
    return {name: base64.b64decode(value).decode() for name, value in applied["data"].items()}


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_both_fields_are_decrypted(key, name):
    plain = {"a_unencrypted": "é\n", "empty": "", "both": "wins"}
    written = secret(stringData=plain, data={"both": encoded("loses"), "b": encoded(PASSWORD)})
    several = [document("v1", "Namespace", "shop", None), written]
    content = json.dumps(written) if name == "a.json" else several
    assert data_of(valid({name: key.encrypt(content, name)})) == plain | {"b": PASSWORD}


def test_an_overlay_renames_it_and_patches_it_from_another_file(key, kustomize_on_path):
    overlay = {
        "resources": ["a.yaml"],
        "namespace": "prod",
        "namePrefix": "x-",
        "labels": [{"pairs": {"team": "a"}}],
        "patches": [{"path": "b.yaml"}, {"patch": text(secret(stringData={"c": "clear"}))}],
    }
    files = {
        "kustomization.yaml": overlay,
        "a.yaml": key.encrypt(secret(stringData={"a": "base", "b": "base"})),
        "b.yaml": key.encrypt(secret(stringData={"b": PASSWORD})),
    }
    repository = valid(files)
    assert list(repository.objects) == [ObjectKey("", "Secret", "prod", "x-keys")]
    assert data_of(repository) == {"a": "base", "b": PASSWORD, "c": "clear"}


def test_a_generator_takes_encrypted_files(key, kustomize_on_path):
    envs = {"a.env": f"A={PASSWORD}\n# why\nEMPTY=\n", "b.env": "B=x\\ny\n"}
    whole = {"tls.key": "one\ntwo", "c.yaml": "a:\n    b: 1\n", "d.env": "D=1\n"}
    whole["e.json"] = '{\n\t"data": "x"\n}\n'
    generator = {"name": "keys", "envs": list(envs), "files": list(whole), "literals": ["L=1"]}
    files = {name: key.encrypt(content, name, ()) for name, content in (envs | whole).items()}
    found = data_of(valid(files | {"kustomization.yaml": {"secretGenerator": [generator]}}))
    assert found == whole | {"A": PASSWORD, "EMPTY": "", "B": "x\\ny", "L": "1"}


def test_updatekeys_gives_access_without_a_new_revision(key, other_key, kustomize_on_path):
    generator = {"name": "keys", "namespace": "shop", "envs": ["a.env"], "files": ["b.bin"]}
    rest = {
        "kustomization.yaml": text({"secretGenerator": [generator], "resources": ["s.yaml"]}),
        "s.yaml": text(
            [deployment(template=configured_pod()), service(workloadRef={"name": "shop"})]
        ),
    }
    theirs = {name: other_key.encrypt("A=1", name, ()) for name in ("a.env", "b.bin")}
    ours = {name: other_key.hand_over(content, key, name) for name, content in theirs.items()}
    loader = Loader("", "default", None)
    before, after = (loader.load(files_of(rest | each)) for each in (theirs, ours))
    assert before.problems == after.problems == ()
    assert before.services[SHOP].service == after.services[SHOP].service
    assert before.objects.keys() == after.objects.keys()
    with pytest.raises(CannotDecrypt, match="has no age key that opens it"):
        data_of(before)
    assert data_of(after) == {"A": "1", "b.bin": "A=1"}


def test_rotate_makes_a_new_revision(key):
    before = key.encrypt(secret(stringData={"a": PASSWORD}))
    files = (
        [x, service(template=configured_pod())] for x in (before, key.edit(before, "rotate -i"))
    )
    assert len({resolved(each).revision for each in files}) == 2


def test_no_failure_quotes_plain_text(key, capsys):
    with pytest.raises(CannotDecrypt, match=r"data\.a must be base64") as not_base64:
        data_of(valid([key.encrypt(secret(data={"a": PASSWORD + "!"}))]))
    # sops does not authenticate a value's type, and quotes what it cannot convert.
    retyped = key.encrypt({"a": PASSWORD}, flags=()).replace("type:str", "type:int", 1)
    with pytest.raises(CannotDecrypt, match="edited or moved by hand") as edited:
        data_of(valid([secret(data={"a.yaml": encoded(retyped)})]))
    assert PASSWORD not in f"{not_base64.value} {edited.value} {capsys.readouterr()}"


def test_without_the_key_only_what_lacks_the_secret_waits(key, other_key):
    unversioned = secret(stringData={"a": PASSWORD})
    unversioned["metadata"]["annotations"] = {"reconciler.dev/versioned": "false"}
    workloads = [deployment("needs", template=configured_pod()), deployment("free")]
    repository = valid(
        [other_key.encrypt(unversioned), service(template=configured_pod()), *workloads]
    )
    needs, free = map(ObjectKey.of, workloads)
    secrets = EncryptedSecrets(live := {})
    asyncio.run(secrets.require_for_object(repository, free))
    with pytest.raises(CannotDecrypt):
        asyncio.run(secrets.require_for_object(repository, needs))
    with pytest.raises(CannotDecrypt):
        asyncio.run(secrets.require_for_service(repository, repository.services[SHOP]))
    assert asyncio.run(secrets.is_any_missing(repository, "shop"))
    assert not asyncio.run(secrets.is_any_missing(repository, "other"))

    live[KEYS] = secret(data={"a": encoded(PASSWORD)})
    asyncio.run(secrets.require_for_object(repository, needs))
    asyncio.run(secrets.require_for_service(repository, repository.services[SHOP]))
    assert not asyncio.run(secrets.is_any_missing(repository, "shop"))
    assert PASSWORD not in SecretValues(repository, live).hidden_in(f"bad: {PASSWORD}", "shop")


class Vault(BaseHTTPRequestHandler):
    """Transit's `decrypt`, which denies, or never answers."""

    def do_PUT(self):
        self.server.tokens.append(self.headers["X-Vault-Token"])
        self.server.may_answer.wait(30)
        self.send_error(403)


@pytest.fixture
def vault(monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "token")
    with HTTPServer(("127.0.0.1", 0), Vault) as server:
        server.tokens, server.may_answer = [], threading.Event()
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def naming(address, key):
    written = parsed(key.encrypt(secret(stringData={"a": PASSWORD})))
    made = written["sops"]["lastmodified"]
    named = {"vault_address": address, "engine_path": "sops", "key_name": "k", "created_at": made}
    written["sops"]["hc_vault"] = [named | {"enc": "vault:v1:x"}]
    return valid([written])


def test_only_the_operators_vault_gets_the_token(key, other_key, vault, monkeypatch):
    vault.may_answer.set()
    assert data_of(naming(vault.address, key)) == {"a": PASSWORD}
    with pytest.raises(CannotDecrypt, match=r"not asked for.*VAULT_ADDR"):
        data_of(naming(vault.address, other_key))
    assert vault.tokens == []
    monkeypatch.setenv("VAULT_ADDR", vault.address + "/")
    with pytest.raises(CannotDecrypt, match="no age or hc_vault key"):
        data_of(naming(vault.address, other_key))
    assert vault.tokens == ["token"]


def test_a_key_service_that_hangs_is_waited_for_once(key, other_key, vault, monkeypatch):
    monkeypatch.setenv("VAULT_ADDR", vault.address)
    file = naming(vault.address, other_key).config[KEYS].content["data"]["a"].file
    sops = Sops(timeout=0.5, retry_after=0)
    first, second = (asyncio.run(sops.decrypt(file)) for _ in range(2))
    assert "got no key in 0.5s" in first.failure
    assert second is first


TRANSIT = {"vault_address": "https://vault.test", "engine_path": "a/sops", "key_name": "k"}


@pytest.mark.parametrize(
    ("name", "good", "change"),
    [
        ("hc_vault", TRANSIT, {"vault_address": "https://vault.test.example.test"}),
        ("hc_vault", TRANSIT, {"Vault_Address": "https://example.test"}),
        ("hc_vault", TRANSIT, {"key_name": "../../sys/seal"}),
        ("azure_kv", {"vault_url": "https://a.vault.azure.net"}, {"vault_url": "https://a.test"}),
        ("kms", {"arn": "arn:aws:kms:eu-west-1:1:key/a"}, {"arn": "arn:aws:kms:a.test/:1:key/a"}),
    ],
)
def test_a_key_at_an_address_of_the_files_choosing_is_left_out(name, good, change):
    keys = {name: [good | change, good], name.upper(): [good | change]}
    found = permitted(keys | {"key_groups": [keys]}, "https://vault.test")
    assert found.metadata == {name: [good], "key_groups": [{name: [good]}]}
