"""Reading needs no key. The shapes are those that sops 3.13 writes, less its key material."""

import json

import pytest

from reconciler.repository.settled import settled_manifests
from reconciler.spec.writer import dump_documents
from tests.support.documents import (
    config_map,
    configured_pod,
    document,
    load,
    problem,
    resolved,
    secret,
    service,
    valid,
)

ENC = "ENC[AES256_GCM,data:DA==,iv:hmbiFj7V73/xqepCvRmr40=,tag:XRXK7Q==,type:str]"
SOPS = {"sops": {"mac": ENC, "version": "3.13.1"}}
WHOLE = document(ENC, ENC, ENC, ENC, stringData={"password": ENC}) | SOPS


def generated(kind, field, content):
    generator = f"{kind}Generator: [{{name: keys, {field}: [input]}}]\n"
    return {"kustomization.yaml": generator, "input": content}


@pytest.mark.parametrize(
    "files",
    [
        {"a.yaml": WHOLE},
        {"a.json": json.dumps(WHOLE, indent="\t")},
        {"a.yaml": secret(data={"password": ENC}, type=ENC) | SOPS},
        {"a.yaml": config_map(password=ENC) | SOPS},
        {"a.yaml": service(replicas=ENC) | SOPS},
        {"a.yaml": {"apiVersion": "v1", "kind": "List", "items": [secret(data={"a": ENC})]} | SOPS},
        {"a.yaml": WHOLE, "kustomization.yaml": "resources: [a.yaml]\n"},
        {"a.yaml": WHOLE, "kustomization.yaml": "patches: [{path: a.yaml}]\n"},
        generated("secret", "envs", f"A={ENC}\n"),
        generated("secret", "files", f"[a]\nb = {ENC}\n[sops]\nmac = {ENC}\n"),
        generated("configMap", "envs", f"A={ENC}\nsops_mac={ENC}\n"),
    ],
)
def test_ciphertext_that_cannot_be_checked_is_refused(files, kustomize_on_path):
    repository = load(files)
    assert "SOPS ciphertext" in repository.problems[0].message
    assert not (repository.objects or repository.services)


def test_an_encrypted_number_is_refused_at_its_place():
    files = {"a.yaml": secret(stringData={"port": ENC.replace(":str", ":int")}) | SOPS}
    assert problem(files).startswith("a.yaml:7:3: stringData.port: must be text")


def test_a_mention_of_it_is_only_text():
    assert valid([secret(stringData={"help": "values look like ENC[AES256_GCM,...]"})]).objects


def test_the_revision_follows_the_ciphertext_and_not_its_keys():
    def revision(value, **metadata):
        keys = secret(stringData={"password": value}, sops=SOPS["sops"] | metadata)
        return resolved([keys, service(template=configured_pod())]).revision

    assert revision(ENC) == revision(ENC, age=[{"recipient": "age1"}], lastmodified="later")
    assert revision(ENC) != revision(ENC.replace("DA==", "DB=="))


def test_other_documents_of_the_file_lose_their_sops_section():
    documents = [secret(data={"password": ENC}), service(template=configured_pod())]
    manifests = list(settled_manifests(valid([[each | SOPS for each in documents]])))
    assert [x["kind"] for x in manifests if "sops" in x] == ["Secret"]
    assert dump_documents(manifests).count(f"password: {ENC}") == 2
