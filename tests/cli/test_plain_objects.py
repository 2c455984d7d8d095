"""The commands and plain objects, on a remote whose status branch the test writes."""

import pytest
from rich.console import Console

from reconciler.cli import waiting
from reconciler.cli.overview import Overview
from reconciler.cli.reading import fetch_snapshot
from reconciler.cli.watching import Screen
from reconciler.core.objects import ObjectKey
from reconciler.status.experiments import ExperimentAddress
from reconciler.status.objects import ObjectAddress, ObjectStatus, fingerprint_of
from reconciler.status.record import Address, ControllerFile
from tests.support.commands import Pipeline, between_polls, config, reconciler, service

pytestmark = pytest.mark.slow

DB = ObjectKey("apps", "StatefulSet", "shop", "db")
WIDGET = "apiVersion: example.test/v1\nkind: Widget\nmetadata: {name: one, namespace: shop}\n"


def database(tag, name="db", annotations=""):
    return f"""\
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: {name}, namespace: shop, annotations: {{{annotations}}}}}
spec:
  selector: {{matchLabels: {{app: db}}}}
  template:
    metadata: {{labels: {{app: db}}}}
    spec: {{containers: [{{name: db, image: "db:{tag}"}}]}}
"""


class Plain(Pipeline):
    def database(self, tag):
        return self.push({"apps/db.yaml": database(tag)})

    def report(self, phase, commit, key=DB, **fields):
        """Of the object as the tip has it."""
        document = self.read().objects[key._replace(namespace="shop")]
        fields = {"message": "so it is", "path": self.root, **fields}
        status = ObjectStatus(
            phase=phase, commit=commit, fingerprint=fingerprint_of(document), **fields
        )
        self.submit({ObjectAddress("default", key): [status.following(None)]})


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "DOUBT_SECONDS", 0)
    site = Plain(tmp_path, "apps")
    site.record("Healthy", site.image("v1"))
    return site


def test_wait_follows_what_the_commit_changed_and_a_failure_outlasts_its_revert(site):
    site.report("Healthy", site.database("v1"))
    bad = site.database("bad")
    assert "StatefulSet shop/db: the controller has not applied it" in site.finds(bad, "Pending")
    site.finds(bad, "Healthy", "--no-objects")
    site.report("Progressing", bad)
    site.finds(bad, "Pending", name="shop/db")
    site.report("Degraded", bad, message="ImagePullBackOff")
    assert site.finds(bad, "Degraded") == "StatefulSet shop/db: ImagePullBackOff"

    unrelated = site.push({"apps/settings.yaml": config("a")})
    site.finds(unrelated, "Healthy")
    site.finds(unrelated, "Degraded", name="shop/db")

    site.report("Healthy", revert := site.database("v1"))
    site.finds(revert, "Healthy", name="shop/db")
    site.finds(bad, "Degraded")


def test_a_push_of_several_commits_and_a_commit_that_is_overtaken(site):
    site.report("Healthy", site.database("v1"))
    skipped, _, tip = site.database("v2"), site.database("v3"), site.push({"a.md": "a"})
    site.report("Failed", tip)
    site.finds(tip, "Failed")
    site.finds(skipped, "Healthy")
    site.finds(skipped, "Superseded", name="shop/db")


def test_what_may_never_be_ready_or_never_report_holds_no_pipeline(site, monkeypatch):
    first = site.database("v1")
    assert "StatefulSet shop/db: it reports no health" in site.finds(first, "Healthy")
    site.finds(first, "Pending", name="shop/db")
    site.report("Progressing", first, waiting=True)
    site.finds(first, "Healthy")
    site.finds(site.push({"apps/other.yaml": database("v1", "other")}), "Pending")

    monkeypatch.setattr(waiting, "DOUBT_SECONDS", 600)
    site.finds(site.push({"apps/widget.yaml": WIDGET}), "Pending")
    site.finds(site.push({"apps/widget.yaml": WIDGET + "spec: {a: 1}"}), "Healthy")
    files = {"apps/two.yaml": WIDGET.replace("one", "two"), "apps/shop.yaml": service("app:v2")}
    site.record("Healthy", both := site.release(files))
    site.finds(both, "Healthy")


def test_an_object_of_the_whole_cluster(site):
    commit = site.push({"apps/widget.yaml": WIDGET})
    site.report("Failed", commit, ObjectKey("example.test", "Widget", "", "one"))
    assert site.finds(commit, "Failed") == "Widget one: so it is"
    assert site.run("status", "one").out.split("\n")[1].split()[1:4] == ["Widget", "one", "Failed"]


def test_status_lists_them_worst_first_and_as_text(site):
    commit = site.push({"apps/db.yaml": database("v1"), "apps/z.yaml": database("v1", "z")})
    site.report("Healthy", commit)
    site.report("Failed", commit, DB._replace(name="z"), message="a\n\x1b[2Jb [skip ci]")
    rows = [line.split()[1:] for line in site.run("status").out.splitlines()[-2:]]
    assert rows[0] == ["StatefulSet", "shop/z", "Failed", "a", "[2Jb", "[skip", "ci]"]
    assert rows[1][:3] == ["StatefulSet", "shop/db", "Healthy"]
    found = site.run("status", "shop/db", "-o", "json").json
    assert found["services"] == []
    assert [(x["group"], x["kind"], x["name"]) for x in found["objects"]] == [
        ("apps", DB.kind, "db")
    ]


@pytest.mark.parametrize("command", ["rollback", "history", "abort", "restart", "approve", "pause"])
def test_a_command_for_services_says_what_to_do_instead(site, command):
    site.report("Healthy", site.database("v1"))
    said = site.run(command, "shop/db", code=2).err
    assert "StatefulSet shop/db is applied as it is" in said
    assert "git revert" in said and "workloadRef" in said


def test_no_other_reader_takes_the_file_for_its_own():
    for key in (DB, ObjectKey("", "Pod", "", "a.yaml"), DB._replace(namespace="experiments")):
        path = ObjectAddress("default", key).path
        assert ObjectAddress.of(path) == ("default", key)
        assert not (Address.of(path) or ExperimentAddress.of(path) or ControllerFile.of(path))


def test_validate_refuses_a_deadline_that_is_no_duration(tmp_path):
    text = database("v1", annotations='reconciler.dev/progress-deadline: "30"')
    (tmp_path / "db.yaml").write_text(text)
    found = reconciler("validate", tmp_path, code=2)
    assert "db.yaml:3:" in found.out + found.err
    assert "30 needs a unit" in found.out + found.err


def test_watching_shows_them_and_their_changes(site):
    site.report("Failed", commit := site.database("v1"))
    console = Console(width=100, height=10)
    with console.capture() as screen:
        console.print(Screen(Overview(fetch_snapshot(site.clone), None, None)))
    assert "StatefulSet shop/db: Failed, so it is" in screen.get().splitlines()[1]

    def stop():
        raise KeyboardInterrupt

    with between_polls(lambda: site.report("Healthy", commit), stop):
        lines = site.run("status", "shop/db", "--watch").out.splitlines()
    assert [line.split()[2:5] for line in lines] == [
        ["StatefulSet", "shop/db", phase] for phase in ("Failed", "Healthy")
    ]
