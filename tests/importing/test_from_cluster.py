"""`reconciler import` on what a real API server has made of the documents."""

import json
import shlex
from pathlib import Path

from reconciler.spec.reader import read_documents
from tests.support.commands import reconciler
from tests.support.in_place import daemon_set
from tests.support.nodes import added_node
from tests.support.waiting import eventually

GIVEN = Path(__file__).parent / "given/deployment.yaml"
DATABASE = Path(__file__).parent / "database.yaml"


def parsed(text):
    return [each.value for each in read_documents(text.encode(), "")]


def hand_over(project, imported, owner):
    """Does what the last printed command does."""
    *words, label = shlex.split(imported.stderr.splitlines()[-1].replace("OWNER", owner))
    assert words[:5] == ["$", "kubectl", "label", "-n", project.namespace]
    for kind, name in (each.split("/") for each in words[5:]):
        path = project.path(f"{kind.partition('.')[0]}s", name)
        project.api.patch(path, {"metadata": {"labels": dict([label.split("=")])}})


def test_the_cluster_gives_what_its_files_give_and_that_is_adopted_as_it_runs(project, tmp_path):
    manifests = parsed(GIVEN.read_text())
    deployment, front, route, hpa, *_ = manifests
    ports = [{"port": 9100, "targetPort": "http"}]
    metrics = {"metadata": {"name": "metrics"}, "spec": front["spec"] | {"ports": ports}}
    manifests.append(front | metrics)
    deployment["spec"]["replicas"] = hpa["spec"]["minReplicas"] = 1
    route["spec"]["hostnames"] = [project.host]
    plurals = [f"{each['kind'].lower()}s" for each in manifests]
    exported = [project.create(*each) for each in zip(plurals, manifests, strict=True)]
    for name, items in (("written", manifests), ("exported", exported)):
        (tmp_path / f"{name}.json").write_text(json.dumps({"kind": "List", "items": items}))

    where = ("--namespace", project.namespace)
    written = parsed(reconciler("import", tmp_path / "written.json", *where).out)
    export = reconciler("import", tmp_path / "exported.json", *where)
    cluster = project.cli("import", *where)

    assert parsed(export.out) == parsed(cluster.stdout) == written
    assert cluster.stderr.startswith("Imported 1 service.\n")  # and no note
    assert "Secrets are never copied" in export.err
    assert project.writes() == []

    eventually(lambda: project.ready() == ["v1"])
    pods = project.pod_ids()
    project.push(imported=cluster.stdout)
    project.start()
    owner = project.reaches(phase="Waiting", saying="HorizontalPodAutoscaler")["owner"]
    hand_over(project, cluster, owner)
    project.reaches(phase="Healthy")
    assert project.pod_ids() == pods
    assert project.names("deployments") == ["shop"]
    own, other = (project.get("services", name) for name in ("shop", "metrics"))
    assert other["spec"]["selector"] == own["spec"]["selector"]
    assert other["spec"]["clusterIP"] == exported[-1]["spec"]["clusterIP"]
    assert (
        project.get("horizontalpodautoscalers")["spec"]["scaleTargetRef"]["kind"]
        == "ServiceRollout"
    )


def test_a_stateful_set_and_a_daemon_set_are_adopted_as_they_run(project, tmp_path):
    project.enter_context(added_node(project.api, reserved_for=project.namespace))
    manifests = [*parsed(DATABASE.read_text()), daemon_set(project, "v1", {"ROLE": "agent"})]
    for each in reversed(manifests):
        project.create(f"{each['kind'].lower()}s", each)
    (tmp_path / "written.json").write_text(json.dumps({"kind": "List", "items": manifests}))
    eventually(lambda: project.ready() == ["v1"] * 3)
    pods, where = project.pod_ids(), ("--namespace", project.namespace)

    cluster = project.cli("import", *where)
    assert parsed(cluster.stdout) == parsed(
        reconciler("import", tmp_path / "written.json", *where).out
    )
    assert cluster.stderr.startswith("Imported 2 services.\n")  # and no note

    project.push(imported=cluster.stdout)
    project.start()
    hand_over(project, cluster, project.reaches("agent", phase="Healthy")["owner"])
    project.reaches("db", phase="Healthy")
    assert project.pod_ids() == pods
    assert project.get("services", "db-client")["spec"]["selector"] == {"app": "db"}
