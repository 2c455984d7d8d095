import json
import time

import pytest

from reconciler.rollout.progress import FormerRevision
from reconciler.spec.reader import read_documents
from reconciler.spec.writer import dump_documents
from tests.support import documents as written
from tests.support import workloads
from tests.support.commands import SHOP, Site, config, service
from tests.support.leader_worker_sets import leader_worker_set
from tests.support.roles import PORTS, with_roles
from tests.support.sops import AgeKey

USES = "envFrom: [{configMapRef: {name: settings}}]"
PIN = "pins/default/shop/shop.yaml"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def released(site, old, new):
    v1, v2 = site.release(old), site.release(new)
    site.record("Healthy", v1)
    site.record("Healthy", v2, recent=[v1.left()])
    return v1, v2


def roll_back(site, to, *args):
    """Returns the files that changed."""
    tip = site.refs()["main"]
    site.run("rollback", "shop/shop", *args)
    repository, (subjects, files) = site.read(), site.changes(tip)
    assert (repository.services[SHOP].service.revision, repository.problems) == (to.revision, ())
    assert subjects == [f"Roll back shop/shop to {to.revision}"]
    return files


def test_only_the_template_ports_and_configuration_go_back(site):
    def text(version, port, replicas, other, note):
        shop = service(
            f"app:{version}{note}", container=USES, replicas=replicas, ports=f"[{{port: {port}}}]"
        )
        settings = config(version).replace("shop}", f"shop, labels: {{size: s{replicas}}}}}")
        documents = [f"#{note}\n{service(other, name='other')}", shop, settings]
        return "\ufeff" + "---\n".join(documents).replace("\n", "\r\n")

    today = (9, "other:2", "  # added since")
    old, new = text("v1", 80, 4, "other:1", ""), text("v2", 81, *today)
    v1, _ = released(site, {"all.yaml": old}, {"all.yaml": new})
    assert roll_back(site, v1) == ["all.yaml"]
    assert site.show("main", "all.yaml") == text("v1", 80, *today)
    assert "on its way back" in site.run("rollback", "shop/shop").out


def test_json_stays_json(site):
    def text(image, **fields):
        return json.dumps(read_documents(service(image, **fields).encode(), "")[0].value, indent=4)

    new = text("app:v2", replicas=9, container="args: [x]")
    v1, _ = released(site, {"shop.json": text("app:v1")}, {"shop.json": new})
    roll_back(site, v1)
    assert site.show("main", "shop.json") == text("app:v1", replicas=9)


@pytest.mark.program
def test_an_encrypted_file_goes_back_as_a_whole(site, tmp_path):
    key, shop = AgeKey(tmp_path), service(container="envFrom: [{secretRef: {name: keys}}]")
    old, new = (key.encrypt(written.secret(stringData={"a": each})) for each in "12")
    v1, _ = released(site, {"shop.yaml": shop, "keys.yaml": old}, {"keys.yaml": new})
    assert roll_back(site, v1) == ["keys.yaml"]
    assert site.show("main", "keys.yaml") == old


def test_a_deleted_config_map_comes_back(site):
    old = {"shop.yaml": service(container=USES), "config.yaml": f"# why\n{config('a')}"}
    v1, _ = released(site, old, {"shop.yaml": service(), "config.yaml": None})
    roll_back(site, v1)
    assert {path: site.show("main", path) for path in old} == old


def test_a_workload_ref_goes_back_in_its_deployment(site):
    def deployment(image):
        return (
            service(image)
            .replace("reconciler.dev/v1beta1", "apps/v1")
            .replace("Service", "Deployment")
        )

    shop = service().partition("  template:")[0] + "  workloadRef: {name: shop}\n"
    old = {"shop.yaml": shop, "d.yaml": deployment("app:v1")}
    v1, _ = released(site, old, {"d.yaml": deployment("app:v2")})
    assert roll_back(site, v1) == ["d.yaml"]


def test_a_shared_config_map_is_pinned_and_the_pin_goes_when_that_suffices(site):
    both = {f"{name}.yaml": service(name=name, container=USES) for name in ("shop", "other")}
    v1, v2 = released(site, both | {"c.yaml": config("a")}, {"c.yaml": config("b")})
    assert roll_back(site, v1) == [PIN]
    assert PIN in site.git("log", "-1", "--format=%b", "origin/main")
    assert site.read().services[SHOP._replace(name="other")].service.revision == v2.revision
    assert roll_back(site, v2, "--to", v2.revision) == [PIN]
    assert site.show("main", PIN) is None
    roll_back(site, v1, "--to", "HEAD~1")
    assert site.read().services[SHOP].service.pinned_to == v1.commit, "a pin never names a pin"


@pytest.mark.parametrize(
    ("other_path", "changed"),
    [("east", f"east/{PIN}"), ("", f"east/{PIN}"), ("eastern", "east/shop.yaml")],
)
def test_files_that_another_cluster_reads_are_not_edited(tmp_path, other_path, changed):
    site = Site(tmp_path, "east")
    v1, v2 = released(site, {"east/shop.yaml": service()}, {"east/shop.yaml": service("app:v2")})
    site.record("Healthy", v2, cluster="other", path=other_path)
    assert roll_back(site, v1) == [changed]


def test_a_kustomize_path_is_pinned(site, kustomize_on_path):
    old = {"kustomization.yaml": "resources: [shop.yaml]\n", "shop.yaml": service()}
    v1, _ = released(site, old, {"shop.yaml": service("app:v2")})
    assert roll_back(site, v1) == [PIN]


@pytest.mark.parametrize(("link", "target"), [("s.yaml", "../base/s.yaml"), ("apps", "../base")])
def test_what_is_linked_from_outside_the_path_is_pinned(tmp_path, link, target):
    site = Site(tmp_path, "east")
    (site.work / "east").mkdir()
    (site.work / "east" / link).symlink_to(target)
    v1, _ = released(site, {"base/s.yaml": service()}, {"base/s.yaml": service("app:v2")})
    assert roll_back(site, v1) == [f"east/{PIN}"]


def test_a_commit_that_a_force_push_dropped_is_never_pinned(site):
    v1, v2 = released(site, {"shop.yaml": service()}, {"shop.yaml": service("app:v2")})
    site.record("Healthy", v2, cluster="other")
    site.run("history", "shop/shop")  # so the cache holds the old commits
    site.git("checkout", "--orphan", "anew")
    site.git("commit", "--message", "Start anew")
    site.git("push", "--force", "origin", "anew:main")
    assert f"cannot pin to {v1.commit[:10]}" in site.run("rollback", "shop/shop", code=2).err


def test_to_takes_a_revision_or_a_commit(site):
    v0 = site.release({"shop.yaml": service("app:v0")})
    v1, v2 = released(site, {"shop.yaml": service()}, {"shop.yaml": service("app:v2")})
    assert "already" in site.run("rollback", "shop/shop", "--to", v2.revision).out
    for name in ("nope", ""):
        assert "neither a commit" in site.run("rollback", "shop/shop", "--to", name, code=2).err
    roll_back(site, v1, "--to", v1.revision[:6])
    assert "every stage" not in site.git("log", "-1", "--format=%b", "origin/main")
    roll_back(site, v0, "--to", v0.commit[:8])
    assert "every stage" in site.git("log", "-1", "--format=%b", "origin/main")


@pytest.mark.parametrize("phase", ["Progressing", "RolledBack"])
def test_an_unfinished_revision_goes_back_to_the_stable_one(site, phase):
    v1, v2 = released(site, {"shop.yaml": service()}, {"shop.yaml": service("app:v2")})
    site.record(phase, site.release({"shop.yaml": service("app:v3")}), v2, recent=[v1.left()])
    roll_back(site, v2)
    assert site.run("rollback", "shop/shop").out.startswith("Nothing to roll back")


def test_a_broken_tip_is_named(site):
    released(site, {"shop.yaml": service()}, {"shop.yaml": service("app:v2")})
    site.push({"shop.yaml": "a: ["})
    assert "shop.yaml:1:" in site.run("rollback", "shop/shop", code=2).err


def test_no_commit_leads_back_to_what_was_adopted_with_another_template(site):
    release = site.release({"shop.yaml": service()})
    site.record("Healthy", release, recent=[FormerRevision("0a1b2c3d4e", "", time.time())])
    refs = site.refs()
    assert "0a1b2c3d4e was adopted" in site.run("rollback", "shop/shop", code=2).err
    assert site.refs() == refs


def test_a_leader_worker_set_goes_back_in_all_but_its_replicas(site):
    def files(version, size, replicas, **spec):
        pods = written.pod(f"leader:{version}"), written.pod(f"worker:{version}")
        model = leader_worker_set(*pods, group={"size": size}, replicas=replicas, **spec)
        shop = written.service(workloadRef={"kind": model["kind"], "name": "model"})
        return {"all.yaml": written.text([shop, model])}

    v1, _ = released(site, files("v1", 2, 4), files("v2", 3, 9, startupPolicy="LeaderReady"))
    assert roll_back(site, v1) == ["all.yaml"]
    assert site.show("main", "all.yaml") == files("v1", 2, 9)["all.yaml"]


@pytest.mark.parametrize(
    ("old", "new", "restored"),
    [
        (with_roles("v1", 2, 4), with_roles("v2", 3, 6), with_roles("v1", 3, 6)),
        (with_roles("v1", 2, 4), with_roles("v2", 2, 2), with_roles("v1", 2, 4)),
        (plain := written.service(replicas=6, ports=PORTS), with_roles("v2"), plain),
        (with_roles("v1"), plain, with_roles("v1")),
    ],
)
def test_roles_keep_todays_counts_only_in_their_own_ratio(site, old, new, restored):
    v1, _ = released(site, *({"shop.yaml": written.text(each)} for each in (old, new)))
    assert roll_back(site, v1) == ["shop.yaml"]
    assert site.read().services[SHOP].service == written.resolved([restored])


@pytest.mark.parametrize("kind", workloads.KINDS)
def test_a_workload_goes_back_in_its_own_document_and_keeps_its_other_fields(site, kind):
    def files(image, **spec):
        documents = [workloads.reader(kind), workloads.workload(kind, image, **spec)]
        return {"all.yaml": dump_documents(documents)}

    today = {"replicas": 5} if kind != "DaemonSet" else {}
    today |= {"revisionHistoryLimit": 3} if kind != "LeaderWorkerSet" else {}
    v1, _ = released(site, files("app:v1"), files("app:v2", **today))
    assert roll_back(site, v1) == ["all.yaml"]
    assert site.show("main", "all.yaml") == files("app:v1", **today)["all.yaml"]
