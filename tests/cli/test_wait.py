"""`wait`, on a remote whose status branch the test writes."""

from dataclasses import replace

import pytest

from reconciler.cli import waiting
from reconciler.git.commits import Edit
from reconciler.rollout.starts import Start
from reconciler.status.record import BRANCH, Address
from tests.support.commands import SHOP, Pipeline, Pushed, between_polls, service
from tests.support.documents import text
from tests.support.krane import base, canary, canary_policy, front, virtual_service

pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "DOUBT_SECONDS", 0)
    site = Pipeline(tmp_path, "apps")
    site.v1 = site.image("v1")
    site.record("Healthy", site.v1)
    return site


def test_a_release_from_its_push_to_history(site):
    v2 = site.image("v2")
    assert "has not taken the commit up" in site.finds(v2, "Pending")
    site.record("Waiting", v2, site.v1, gate="approval", stage=1)
    site.finds(v2.commit[:7].upper(), "Held")
    site.run("approve", "shop/shop")
    site.finds(v2, "Pending")
    site.record("Healthy", v2)
    site.finds(v2, "Healthy")
    assert f"unchanged since {v2.commit[:10]}" in site.finds(site.push({"a.md": "a"}), "Healthy")
    site.record("Failed", v2, v2)
    site.finds(v2, "Failed")
    site.finds(site.push({}), "Failed")
    site.record("Degraded", v2, v2, message="no pod is ready")
    assert site.finds(v2, "Degraded") == "no pod is ready"
    site.finds(site.push({}), "Degraded")
    site.record("Progressing", site.image("v3"), v2)
    assert "a later commit" in site.finds(v2, "Healthy")


def test_a_failure_stays_one_after_its_revert_and_a_retry_is_awaited(site):
    v2 = site.image("v2")
    site.record("RollingBack", v2, site.v1)
    site.finds(v2, "Pending")
    site.record("RolledBack", v2, site.v1, message="too many errors")
    site.finds(unrelated := site.push({}), "Failed")
    site.run("retry", "shop/shop")
    site.finds(v2, "Pending")
    revert = site.image("v1")
    site.finds(revert, "Pending")  # the same was Healthy once, but not since
    site.record("Healthy", revert)
    site.finds(revert, "Healthy")
    site.record("Healthy", site.image("v2"))
    assert site.finds(v2, "Failed") == site.finds(unrelated, "Failed") == "too many errors"


def test_a_later_commit_supersedes_it_unless_the_revision_stays(site):
    v2, skipped, v4 = site.image("v2"), site.image("v3"), site.image("v4")
    site.record("Progressing", v2, site.v1)
    site.record("Progressing", v4, site.v1)
    site.record("Healthy", larger := site.image("v4", replicas=5))
    assert v4.commit[:10] in site.finds(v2, "Superseded")
    site.finds(skipped, "Superseded")
    site.finds(v4, "Healthy")
    never = site.image("v4", replicas=6)
    site.record("Healthy", replace(larger, commit=site.image("v4", replicas=7).commit))
    site.finds(never, "Superseded")


def test_a_change_that_is_undone_at_once_may_yet_be_reported(site, monkeypatch):
    v2, undone = site.image("v2"), site.image("v1")
    site.finds(v2, "Superseded")
    site.finds(undone, "Healthy")
    monkeypatch.setattr(waiting, "DOUBT_SECONDS", 600)
    site.finds(v2, "Pending")
    site.finds(undone, "Pending")
    site.finds(site.v1, "Healthy")


def test_merges_squashes_and_commits_that_are_not_there(site):
    site.git("switch", "-c", "topic")
    draft, final = (site.push({"apps/shop.yaml": service(f"app:{x}")}) for x in ("v2", "v3"))
    site.git("switch", "main")
    for commit in (final, "0123abc"):
        assert "after a squash" in site.run("wait", "shop/shop", "--commit", commit, code=2).err
    assert "rev-parse" in site.run("wait", "shop/shop", "--commit", "HEAD", code=2).err
    site.git("merge", "--no-ff", "topic")
    site.git("push")
    merge = Pushed(site.git("rev-parse", "HEAD"), site.read().services[SHOP].service.revision)
    site.finds(final, "Pending")
    site.record("Healthy", merge)
    site.finds(merge, "Healthy")
    site.finds(final, "Healthy")
    site.finds(draft, "Superseded")


def test_a_broken_document_is_invalid_once_the_loop_says_so(site):
    broken = site.push({"apps/shop.yaml": "a: ["})
    assert "here, apps/shop.yaml:" in site.finds(broken, "Pending")
    (problem,) = site.read().problems
    site.record("Invalid", site.v1, site.v1, message=str(problem))
    files = {"default/problems-o.txt": f"{problem}\n".encode()}
    site.clone.update(BRANCH, lambda _: [Edit("Problems", files)])
    assert str(problem) in site.finds(broken, "Invalid")
    mended = site.image("v1")
    site.finds(mended, "Pending")
    site.record("Healthy", site.v1)
    site.finds(mended, "Healthy")


def test_new_misspelt_suspended_and_removed_services(site):
    added = site.push({"apps/cart.yaml": service(name="cart")})
    assert "no status in this cluster" in site.finds(added, "Pending", name="shop/cart")
    assert "did you mean" in site.finds(added, "Invalid", name="shop/crat")
    site.finds(added, "Pending", "--cluster", "edge")

    v2 = site.image("v2")
    fingerprint = site.read().services[SHOP].service.fingerprint
    site.record("Paused", site.v1, site.v1, gate="suspend", fingerprint=fingerprint)
    site.finds(v2, "Held")
    site.record("Progressing", site.image("v3"), site.v1)
    site.finds(v2, "Superseded")

    site.record("Healthy", site.image("v1"))
    gone = site.push({"apps/shop.yaml": None})
    site.submit({Address("default", SHOP): [None]})
    site.finds(gone, "Invalid")
    site.finds(site.image("v1"), "Pending")


def test_a_force_push(site, tmp_path):
    def amend():
        site.git("commit", "--amend", "--message", "Reworded")
        site.git("push", "--force")

    v2 = site.image("v2")
    with between_polls(amend):
        assert "force-push" in site.finds(v2, "Superseded", "--timeout", "1h")
    site.record("Healthy", v2, fingerprint=site.read().services[SHOP].service.fingerprint)
    site.cache = tmp_path / "a cache that never had the old commit"
    site.finds(site.git("rev-parse", "HEAD"), "Healthy")


def test_it_follows_a_rollout_past_a_person_and_an_outage(site):
    v2, away = site.image("v2"), site.path.with_name("away")
    steps = [
        lambda: site.record("Waiting", v2, site.v1, gate="approval", message="for you"),
        lambda: site.path.rename(away),
        lambda: away.rename(site.path),
        lambda: site.record("Healthy", v2, message="it is stable"),
    ]
    with between_polls(*steps):
        done = site.run("wait", "shop/shop", "--commit", v2.commit, "--keep-waiting")
    assert done.out == f"Healthy: shop/shop at commit {v2.commit[:10]}: it is stable\n"
    _, held, lost, back = done.err.splitlines()
    assert (held, back) == ("shop/shop: for you", "reconciler: Git answers again")
    assert lost.endswith("trying again")
    site.path.rename(away)
    site.run("wait", "shop/shop", "--commit", v2.commit, code=4)


def test_a_remote_that_is_still_away_at_the_timeout(site):
    with between_polls(lambda: site.path.rename(site.path.with_name("away"))):
        site.finds(site.image("v2"), "Pending", "--timeout", "1h", "--interval", "1h", code=4)


def test_a_base_that_is_healthy_is_not_yet_its_canary(tmp_path):
    site, documents = Pipeline(tmp_path), [canary_policy(), front(), virtual_service(), base()]
    both = site.release({"all.yaml": text([*documents, canary()])})
    site.record("Healthy", Pushed(both.commit, site.read().services[SHOP].base.service.revision))
    site.finds(both, "Pending")
    site.record("Healthy", both)
    site.finds(both, "Healthy")


def test_only_the_default_timeout_grows_by_the_time_that_a_pod_has_to_start(site):
    v2 = site.image("v2")
    site.record("Progressing", v2, message=f"starting; {Start('app', 5400).note}")
    command = ("wait", "shop/shop", "--commit", v2.commit, "--interval", "1h")
    with between_polls(*[lambda: None] * 3):
        assert "gave up after 2h30m" in site.run(*command, code=3).out
    with between_polls(lambda: None):
        assert "gave up after 1h:" in site.run(*command, "--timeout", "1h", code=3).out
