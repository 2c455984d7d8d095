import pytest

from reconciler.git.commits import Edit
from reconciler.status.record import BRANCH, Address
from tests.support.commands import SHOP, Pushed, Site, service

V1, V2, V3 = (Pushed(letter * 40, letter * 10) for letter in "abc")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_status_as_a_table_and_as_json(site):
    site.record("Waiting", V2, V1, stage=1, stages=3, traffic=20, message="[red]x\x1b[0m")
    site.record("Failed", V3, cluster="edge")
    assert site.run("status").out.splitlines() == [
        "CLUSTER  SERVICE    PHASE    REVISION    STABLE      STAGE  TRAFFIC  MESSAGE",
        "edge     shop/shop  Failed   cccccccccc  -           -      0%       so it is",
        "default  shop/shop  Waiting  bbbbbbbbbb  aaaaaaaaaa  1/3    20%      [red]x [0m",
    ]
    (found,) = site.run("status", "--cluster", "default", "-o", "json").json["services"]
    expected = {"cluster": "default", "namespace": "shop", "name": "shop", "formatVersion": 1}
    expected |= {"phase": "Waiting", "commit": V2.commit, "revision": V2.revision, "stage": 1}
    expected |= {"stableRevision": V1.revision, "traffic": 20, "message": "[red]x\x1b[0m"}
    assert expected.items() <= found.items()
    assert "did you mean" in site.run("status", "shop/shpo", code=2).err


def test_status_before_the_loop_has_run(site):
    assert "No service is on" in site.run("status").out
    nothing = {"services": [], "experiments": [], "objects": [], "problems": []}
    assert site.run("status", "-o", "json").json == nothing
    assert "has not written any" in site.run("history", "shop/shop", code=2).err


def test_problems_and_damaged_files_are_reported_beside_the_rest(site):
    site.record("Healthy", V1)
    files = {"default/problems-o.txt": b"a.yaml:1:1: bad\n", "default/shop/x.yaml": b"a: ["}
    site.clone.update(BRANCH, lambda _: [Edit("By hand", files | {"README.md": b"hello"})])
    problems = ["default: a.yaml:1:1: bad", "default/shop/x.yaml: cannot be read"]
    table = site.run("status")
    assert (table.err.splitlines(), "Healthy" in table.out) == (problems, True)
    assert site.run("status", "-o", "json").json["problems"] == problems
    assert "is damaged" in site.run("history", "shop/x", code=2).err


def test_history_has_commit_author_images_outcome_and_duration(site):
    v1 = site.release({"shop.yaml": service()})
    site.record("Progressing", v1, images=["app:v1"])
    site.record("Healthy", v1, images=["app:v1"])
    site.record("Waiting", V2, v1, images=["app:v2", "side:1"])
    lines = site.run("history", "shop/shop").out.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "REVISION COMMIT AUTHOR STARTED OUTCOME TOOK IMAGES",
        "bbbbbbbbbb bbbbbbbbbb - 2027-01-15T08:03:00Z Waiting - app:v2, side:1",
        f"{v1.revision} {v1.commit[:10]} Test Author 2027-01-15T08:01:00Z Healthy 1m app:v1",
    ]
    assert len(site.run("history", "shop/shop", "--limit", 1, "-o", "json").json["revisions"]) == 1


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("Progressing b, Progressing c, Healthy c", "b Superseded -, c Healthy 60"),
        ("Waiting b, RollingBack a, Healthy a", "b Reverted -, a Healthy 60"),
        ("Waiting b, RollingBack b, RolledBack b", "b RolledBack 120"),
        ("Waiting b, RollingBack b, Progressing c", "b RolledBack -, c Progressing -"),
        ("Waiting b, RolledBack b, Waiting b, Healthy b", "b RolledBack 60, b Healthy 60"),
        ("Waiting b, RollingBack b, Waiting b, Healthy b", "b RolledBack -, b Healthy 60"),
        ("Waiting b, RolledBack b, Suspended b, RolledBack b", "b RolledBack 60"),
        ("Waiting b, Invalid b, Healthy b, Progressing b, Healthy b", "b Healthy 120"),
        ("Waiting b, Healthy b, Degraded b, Failed b, Degraded b", "b Healthy 60"),
        ("Waiting b, Degraded b, Progressing c", "b Degraded 60, c Progressing -"),
        ("Removed a, Progressing a, Healthy a", "a Healthy 60"),
    ],
)
def test_outcomes(site, story, expected):
    site.push({})
    site.record("Healthy", V1)
    for phase, letter in map(str.split, story.split(", ")):
        of = Pushed(letter * 40, letter * 10)
        if phase == "Removed":
            site.submit({Address("default", SHOP): [None]})
        elif phase == "Suspended":
            site.record("Paused", of, V1, gate="suspend")
        else:
            site.record(phase, of, of if phase == "Healthy" else V1)
    found = site.run("history", "shop/shop", "-o", "json").json["revisions"][::-1]
    told = [f"{r['revision'][0]} {r['outcome']} {int(r['seconds'] or 0) or '-'}" for r in found]
    assert ", ".join(told) == f"a Healthy -, {expected}"


def test_history_survives_a_time_that_was_edited_by_hand(site):
    site.push({})
    site.record("Healthy", V1, time="yesterday")
    assert site.run("history", "shop/shop", "-o", "json").json["revisions"][0]["seconds"] is None


def test_history_names_the_commit_that_made_the_revision_in_every_attempt(site):
    bad = site.release({"shop.yaml": service("app:bad")})
    resized = site.release({"shop.yaml": service("app:bad", replicas=5)})
    for phase in ("Progressing", "RolledBack") * 2:
        site.record(phase, resized, V1, revision_commit=bad.commit)
    found = site.run("history", "shop/shop", "-o", "json").json
    assert [each["commit"] for each in found["revisions"]] == [bad.commit] * 2
    assert found["complete"]
    assert "--limit shows more" in site.run("history", "shop/shop", "--limit", 1).err
    site.record("Progressing", resized, V1, revision_commit="unknown")
    newest = site.run("history", "shop/shop", "-o", "json").json["revisions"][0]
    assert (newest["commit"], newest["author"]) == (resized.commit, "")


def test_a_history_that_the_branch_has_lost_says_so_and_invents_no_times(site):
    site.push({})
    site.record("Degraded", V2, V2, stable_since=1, recent=[V1.left()])
    site.record("Progressing", V3, V2, stable_since=1)
    found = site.run("history", "shop/shop", "-o", "json").json
    told = [(x["outcome"], bool(x["started"]), x["seconds"]) for x in found["revisions"]]
    assert told == [("Progressing", True, None), ("Healthy", False, None)]
    assert not found["complete"]
    assert "cut short" in site.run("history", "shop/shop").err
