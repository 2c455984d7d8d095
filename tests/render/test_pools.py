"""Each revision's pool and picker, the routes that weight them, and the policies that follow."""

from dataclasses import replace

import pytest

from reconciler.core import labels
from reconciler.core.header_mirror import HeaderMirrorRouting
from reconciler.kube.pods import count_pods
from reconciler.render.attached import with_copies
from reconciler.render.manifests import all_objects, midway_layout, settled_layout
from reconciler.render.pools import divided, read_back
from reconciler.routers.common.split import split
from reconciler.sandbox.api import ApiError
from tests.support import official_crds
from tests.support.documents import SHOP, document, pod, rendered, resolved, routed
from tests.support.leader_worker_sets import KIND, leader_worker_set
from tests.support.pools import POOL, picker, picker_rule, pool, pool_route

NEW = "0123456789"
PORTS = [{"name": "http", "port": 80, "targetPort": 8080}, {"name": "admin", "port": 81}]
ROUTE = {"gateway": {"name": "web"}}


def files(*routes, the_picker=None, **spec):
    shop = routed(*routes or [ROUTE], ports=PORTS, inferencePool="llama", **spec)
    return [shop, pool(), the_picker or picker()]


@pytest.fixture
def shop():
    return resolved(files())


def made(service, layout):
    return {(x["kind"], x["metadata"]["name"]): x for x in all_objects(service, layout)}


def backends(route, rule=0):
    listed = route["spec"]["rules"][rule]["backendRefs"]
    return {(x.get("kind") or "Service", x["name"]): x.get("weight") for x in listed}


def with_stable(layout, **changes):
    stable = replace(layout.revisions[layout.stable], **changes)
    return replace(layout, revisions={**layout.revisions, layout.stable: stable})


def test_each_revision_has_a_pool_of_its_own_pods_with_a_picker_of_its_own(shop):
    objects = made(shop, midway_layout(shop, [NEW]))
    for revision in (shop.revision, NEW):
        name = f"shop-{revision}"
        spec = objects["InferencePool", name]["spec"]
        assert spec["selector"]["matchLabels"] == objects["Service", name]["spec"]["selector"]
        assert spec["selector"]["matchLabels"][labels.SERVING] == "true"
        assert spec["endpointPickerRef"] == {"name": f"{name}-picker", "port": {"number": 9002}}
        template = objects["Deployment", f"{name}-picker"]["spec"]["template"]
        assert template["spec"]["containers"][0]["args"][:2] == ["--pool-name", name]
        selector = objects["Service", f"{name}-picker"]["spec"]["selector"]
        assert template["metadata"]["labels"] == selector | {"inferencepool": "llama-epp"}
        assert selector == {labels.PICKER: f"{name}-picker"}
    assert backends(objects["HTTPRoute", "shop"]) == {
        ("InferencePool", f"shop-{shop.revision}"): 90,
        ("InferencePool", f"shop-{NEW}"): 10,
    }
    assert {name: x.wanted for name, x in count_pods(objects.values(), 0).items()} == {
        shop.revision: 1,
        NEW: 1,
    }


def test_the_originals_are_not_applied(shop):
    name = f"shop-{shop.revision}"
    for kind, names in (("InferencePool", {name}), ("Deployment", {name, f"{name}-picker"})):
        assert {each["metadata"]["name"] for each in rendered(files(), kind)} == names


def test_a_pool_has_the_roles_that_declare_its_port_and_its_service_those_that_serve():
    listening = pod(ports=[{"containerPort": 8080}])
    roles = {
        "decode": {"template": listening},
        "prefill": {"template": listening, "serves": False},
        "worker": {"template": pod()},
    }
    shop = resolved(files(template=None, roles=roles))
    objects, name = made(shop, settled_layout(shop)), f"shop-{shop.revision}"

    def selected(selector):
        pods = {role: objects["Deployment", f"{name}-{role}"]["spec"]["template"] for role in roles}
        return [k for k, x in pods.items() if selector.items() <= x["metadata"]["labels"].items()]

    pooled = objects["InferencePool", name]["spec"]["selector"]["matchLabels"]
    assert selected(pooled) == ["decode", "prefill"]
    assert pooled[labels.REVISION] == shop.revision
    assert selected(objects["Service", name]["spec"]["selector"]) == ["decode"]


def test_roles_that_ran_before_they_had_a_pool_are_in_the_copy_that_takes_over():
    listening = pod(ports=[{"containerPort": 8080}]) | {"metadata": {"labels": {"app": "llama"}}}
    roles = {
        "decode": {"template": listening},
        "prefill": {"template": listening, "serves": False},
        "worker": {"template": pod()},
    }
    old = resolved([routed(ROUTE, ports=PORTS, template=None, roles=roles)])
    new = resolved(files(template=None, roles=roles))
    objects = made(new, with_stable(settled_layout(old), pool=new.pool))
    name = f"shop-{old.revision}"
    wanted = objects["InferencePool", name]["spec"]["selector"]["matchLabels"].items()
    pods = {role: objects["Deployment", f"{name}-{role}"]["spec"]["template"] for role in roles}
    held = [role for role, x in pods.items() if wanted <= x["metadata"]["labels"].items()]
    assert held == ["decode", "prefill"]


def test_a_pool_of_groups_has_none_of_their_workers():
    spec = {"leaderWorkerTemplate": {"size": 2, "workerTemplate": pod()}}
    groups = document("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", spec=spec)
    written = files(template=None, workloadRef={"kind": "LeaderWorkerSet", "name": "llm"})
    (copy,) = rendered([*written, groups], "InferencePool")
    (made_of,) = rendered([*written, groups], "LeaderWorkerSet")
    worker = made_of["spec"]["leaderWorkerTemplate"]["workerTemplate"]["metadata"]["labels"]
    assert not copy["spec"]["selector"]["matchLabels"].items() <= worker.items()


@pytest.mark.parametrize(
    ("field", "written", "wanted"),
    [
        ("args", ["--v", "llama", "--pool-name=llama"], ["--v", "llama", "--pool-name={}"]),
        ("args", ["-pool-name", "$(POOL)"], ["-pool-name", "{}"]),
        ("command", ["/epp", "--pool-name", "llama"], ["/epp", "--pool-name", "{}"]),
    ],
)
def test_the_pools_name_is_replaced_however_it_is_given(field, written, wanted):
    shop = resolved(files(the_picker=picker(**{"args": [], field: written})))
    name = f"shop-{shop.revision}"
    copy = made(shop, settled_layout(shop))["Deployment", f"{name}-picker"]
    container = copy["spec"]["template"]["spec"]["containers"][0]
    assert container[field] == [each.format(name) for each in wanted]


def test_the_picker_and_its_configuration_are_part_of_the_revision(shop):
    def configured(text):
        settings = document("v1", "ConfigMap", "plugins", data={"scorer": text})
        return [
            *files(the_picker=picker(envFrom=[{"configMapRef": {"name": "plugins"}}])),
            settings,
        ]

    others = (files(the_picker=picker(image="epp:2")), configured("a"), configured("b"))
    assert len({shop.revision, *(resolved(each).revision for each in others)}) == 4
    copy = rendered(configured("a"), "Deployment")[-1]["spec"]["template"]["spec"]["containers"][0]
    name = copy["envFrom"][0]["configMapRef"]["name"]
    assert name == f"plugins-shop-{resolved(configured('a')).revision}"
    assert name in [each["metadata"]["name"] for each in rendered(configured("a"), "ConfigMap")]


def test_a_header_leads_to_the_pool_and_another_port_to_the_service():
    shop = resolved(files(ROUTE, ROUTE | {"port": "admin", "hosts": ["admin.test"]}))
    header = HeaderMirrorRouting(NEW, ("X-Canary", "1"))
    objects = made(shop, replace(midway_layout(shop, [NEW]), header_mirror=header))
    assert backends(objects["HTTPRoute", "shop"], 1) == {("InferencePool", f"shop-{NEW}"): None}
    assert {kind for kind, _ in backends(objects["HTTPRoute", "shop-route-2"])} == {"Service"}


def test_a_revision_that_serves_already_keeps_its_backend_until_its_pool_is_ready(shop):
    layout, name = with_stable(settled_layout(shop), awaits_pool=True), f"shop-{shop.revision}"
    idle = {("InferencePool", name): 0}
    assert backends(made(shop, layout)["HTTPRoute", "shop"]) == {("Service", name): 100} | idle
    theirs = divided(pool_route(), shop, layout)
    assert backends(theirs) == {("InferencePool", "llama"): 100} | idle
    assert divided(theirs, shop, layout) == theirs
    assert backends(divided(theirs, shop, settled_layout(shop))) == {("InferencePool", name): 100}


def test_the_users_own_route_is_split_by_what_each_revision_has(shop):
    other = POOL | {"name": "mistral", "weight": 50}
    rules = [
        {"backendRefs": [POOL | {"name": "llama", "weight": 50}, other]},
        {"backendRefs": [{"name": "shop", "port": 81}]},
    ]
    layout = with_stable(midway_layout(shop, [NEW]), pool=None)
    route = divided(pool_route(rules=rules), shop, layout)
    old, new = f"shop-{shop.revision}", f"shop-{NEW}"
    assert backends(route) == {
        ("Service", old): 45,
        ("InferencePool", new): 5,
        ("InferencePool", "mistral"): 50,
    }
    assert backends(route, 1) == {("Service", old): 90, ("Service", new): 10}
    assert divided(route, shop, layout) == route
    given_back = split(route, SHOP, {})
    assert backends(given_back) == {("Service", "shop"): 50, ("InferencePool", "mistral"): 50}


def test_a_header_in_the_users_own_route_comes_and_goes(shop):
    plain = midway_layout(shop, [NEW])
    layout = replace(plain, header_mirror=HeaderMirrorRouting(NEW, ("X-Canary", "1")))
    route = divided(pool_route(), shop, layout)
    assert backends(route, 1) == {("InferencePool", f"shop-{NEW}"): 100}
    assert divided(route, shop, layout) == route
    assert divided(route, shop, plain) == divided(pool_route(), shop, plain)


def test_a_pool_that_only_shares_a_services_name_is_left_alone():
    route = pool_route(rules=[{"backendRefs": [POOL | {"name": "shop"}]}])
    assert split(route, SHOP, {NEW: 100}) == route


def test_policies_follow_the_pool_and_the_picker_to_the_revisions_that_have_them(shop):
    target = {"targetRef": POOL | {"name": "llama"}}
    check = document("networking.gke.io/v1", "HealthCheckPolicy", "check", spec=target)
    rewrite = document("example.test/v1", "Rewrite", "lora", spec={"poolRef": {"name": "llama"}})
    objects = all_objects(shop, with_stable(midway_layout(shop, [NEW]), pool=None))
    copies = with_copies(shop, [check, rewrite, picker_rule()], objects)[: -len(objects)]
    name = f"shop-{NEW}"
    assert [each["spec"] for each in copies] == [
        {"targetRef": POOL | {"name": name}},
        {"poolRef": {"name": name}},
        picker_rule()["spec"] | {"host": f"{name}-picker.shop.svc.cluster.local"},
    ]


def test_a_pool_whose_record_was_lost_is_read_back_as_it_runs(shop):
    layout = settled_layout(shop)
    live = made(shop, layout)
    found = read_back(
        list(live.values()), live["Deployment", f"shop-{shop.revision}"], shop.revision
    )
    assert made(shop, with_stable(layout, pool=found)) == live


@official_crds.needs("InferencePool")
def test_the_official_crd_accepts_our_pools_and_refuses_a_faulty_one(sandbox, shop):
    objects = made(shop, midway_layout(shop, [NEW]))
    with official_crds.official_crds(sandbox.api, {"InferencePool": "v1"}) as store:
        stored = [store(x) for (kind, _), x in objects.items() if kind == "InferencePool"]
        assert [x["spec"]["endpointPickerRef"]["failureMode"] for x in stored] == ["FailClose"] * 2
        del stored[0]["spec"]["endpointPickerRef"]["port"]
        with pytest.raises(ApiError, match="port is required"):
            store(stored[0])


def test_a_pool_of_groups_selects_only_the_leaders_of_whole_ones():
    found = files(workloadRef={"kind": KIND, "name": "model"})
    shop = resolved([*found, leader_worker_set(pod(), pod())])
    own = made(shop, settled_layout(shop))["InferencePool", f"shop-{shop.revision}"]
    assert own["spec"]["selector"]["matchLabels"][labels.SERVING] == "true"
