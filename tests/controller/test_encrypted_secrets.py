"""Secrets that SOPS has encrypted, in a cluster."""

import base64
import json
import os

import pytest

from reconciler.core import labels
from tests.support.origin import git
from tests.support.project import STATUS, pod_template, policy
from tests.support.sops import AgeKey
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

FIRST, SECOND, THIRD = (f"{each}-correct-horse" for each in ("first", "second", "third"))


def test_an_encrypted_secret_rolls_out_and_is_seen_nowhere_else(project, subtests):
    key, wrong_key = AgeKey(project.folder), AgeKey(project.folder, "wrong")
    project.environment["PATH"] = f"{key.bin}{os.pathsep}{os.environ['PATH']}"
    project.wrapper = ["env", f"SOPS_AGE_KEY_FILE={key.path}"]
    shop = project.service(
        "v1", template=pod_template("v1", envFrom=[{"secretRef": {"name": "db"}}])
    )
    shown = []

    def secret(password):
        return project.object("Secret", "db", stringData={"PASSWORD": password, "USER": "shop"})

    def passwords():
        """Those that the pods read."""
        sources = (x["spec"]["containers"][0].get("envFrom") for x in project.pods())
        secrets = (project.get("secrets", x[0]["secretRef"]["name"]) for x in sources if x)
        return [x and base64.b64decode(x["data"]["PASSWORD"]).decode() for x in secrets]

    def reads(password):
        eventually(lambda: passwords() == [password] * 2)
        (pod, _) = (x for x in project.pods() if "envFrom" in x["spec"]["containers"][0])
        revision = pod["metadata"]["labels"][labels.REVISION]
        return project.reaches(phase="Healthy", revision=revision)

    encrypted = key.encrypt(secret(FIRST))
    first = project.deploy(policy=policy(), shop=shop, db=encrypted)
    project.wrapper = []  # the commands have no key
    reads(FIRST)
    original = eventually(lambda: project.get("secrets", "db"))  # which providers read
    assert base64.b64decode(original["data"]["PASSWORD"]).decode() == FIRST

    with subtests.test("a change rolls out within the budget"):
        pods = project.watch_pods()
        encrypted = key.edit(encrypted, "set", '["stringData"]["PASSWORD"]', json.dumps(SECOND))
        project.push(db=encrypted)
        plan = ("plan", project.origin.work, "--base", first["commit"])
        shown += [project.cli(*plan, "--patches").stdout, project.cli(*plan).stdout]
        assert "PASSWORD" in shown[-1] and "USER" not in shown[-1]
        second = reads(SECOND)
        assert pods.peak == 3

    with subtests.test("diff needs no key"):
        done = project.cli("diff", *project.git_flags)
        assert "not compared" in done.stderr
        shown += [done.stdout, done.stderr]

    with subtests.test("a wrong key holds only that service"):
        before, locked = project.pod_ids(), wrong_key.encrypt(secret(THIRD))
        project.push(db=locked, cart=project.service("v1", "cart", replicas=1))
        status = project.reaches(phase="Invalid", saying="db.yaml cannot be decrypted")
        project.reaches("cart", phase="Healthy")
        assert status["revision"] == second["revision"] and before < project.pod_ids()
        assert passwords() == [SECOND] * 2

    with subtests.test("updatekeys lets it go on"):
        project.push(db=wrong_key.hand_over(locked, key))
        reads(THIRD)

    with subtests.test("the plain text is nowhere else"):
        stored = [project.api.list(project.path(x)) for x in ("servicerollouts", "events")]
        stored += [x["metadata"] for x in project.api.list(project.path("secrets"))]
        files = (x for x in (project.folder / "cache").rglob("*") if x.is_file())
        shown += [project.log, json.dumps(stored), git(project.origin.path, "log", "-p", STATUS)]
        everything = "".join([*shown, *(x.read_text("latin-1") for x in files)])
        for password in (FIRST, SECOND, THIRD):
            assert password not in everything
            assert base64.b64encode(password.encode()).decode() not in everything
