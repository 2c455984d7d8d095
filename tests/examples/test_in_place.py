"""Rolls out the database and the node agent from their own files."""

from tests.examples.test_releases import Files, of
from tests.support.waiting import eventually


def test_a_database_keeps_its_volumes_and_an_agent_reaches_every_node(project):
    files = Files("database", "node-agent")
    for folder in ("database", "node-agent"):
        files.change(folder, f"namespace: {folder}", f"namespace: {project.namespace}")
        files.change(folder, "  overrides:\n", "  overrides:\n    drain: 0s\n")
    files.change("database", "minReadySeconds: 10", "minReadySeconds: 0")
    files.change("node-agent", "pause: 10m", "pause: 1s")

    def answers(service):
        names = sorted(pod["metadata"]["name"] for pod in of(service, project.pods()))
        return [project.api.text(project.path("pods", name) + ":8080/proxy/") for name in names]

    project.origin.push(files)
    project.start()
    for name in ("ledger", "shipper"):
        project.reaches(name, phase="Healthy")

    files.change("", "value: v1", "value: v2")
    commit = project.origin.push(files)
    project.reaches("ledger", commit=commit, gate="approval")
    assert answers("ledger") == ["v1", "v1", "v1 v2"]
    project.reaches("shipper", commit=commit, phase="Healthy")
    everywhere = ["v2 on sandbox", "v2 on sandbox-2", "v2 on sandbox-3"]
    eventually(lambda: sorted(answers("shipper")) == everywhere)
