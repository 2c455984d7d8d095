"""Which pods a service's Services lead to, while pods drain, are evicted or differ in a port."""

from dataclasses import replace

import pytest

from reconciler.core import labels
from reconciler.render.endpoints import Endpoint, endpoint_slices
from reconciler.render.manifests import midway_layout, traffic_objects
from reconciler.render.workloads import freeze
from tests.support.documents import document, resolved, service

NEW = "0123456789"
PORTS = [{"name": "http", "port": 80, "targetPort": 8080}]
SHOP = resolved([service(ports=PORTS, routes=[{"gateway": {"name": "web"}}])])
OLD, MIDWAY = SHOP.revision, midway_layout(SHOP, [NEW])


def changed(layout, name, **fields):
    revisions = layout.revisions | {name: replace(layout.revisions[name], **fields)}
    return replace(layout, revisions=revisions)


def selectors(layout):
    made = (each for each in traffic_objects(SHOP, layout) if each["kind"] == "Service")
    return {each["metadata"]["name"]: each["spec"]["selector"] for each in made}


def pod(name, revision=NEW, **fields):
    return Endpoint(name, name, revision, "192.0.2.1", "node", {}, **fields)


def slices(layout, *pods, is_routed=True):
    return [
        (
            each["metadata"]["labels"]["kubernetes.io/service-name"],
            each["endpoints"][0]["targetRef"]["name"],
            each["ports"][0]["port"],
        )
        for each in endpoint_slices(SHOP, layout, pods, is_routed=is_routed)
    ]


def test_pods_that_are_born_without_the_label_are_asked_for_it_only_while_one_drains():
    def asking(layout):
        return {name for name, each in selectors(layout).items() if labels.SERVING in each}

    released = changed(MIDWAY, OLD, template={"metadata": {"labels": {labels.REVISION: OLD}}})
    assert asking(MIDWAY) == {"shop", f"shop-{OLD}", f"shop-{NEW}"}
    assert asking(released) == asking(replace(MIDWAY, adopted=OLD)) == {f"shop-{NEW}"}
    assert asking(replace(released, is_draining=True)) == asking(MIDWAY)


def test_an_evicted_only_canary_stays_an_endpoint_until_the_routers_have_left_it():
    kept = [(f"shop-{NEW}", "a", 8080)]
    evicted = pod("a", terminating=True, has_slice=True)
    without = replace(MIDWAY, weights={OLD: 100})
    assert slices(MIDWAY, pod("a")) == slices(MIDWAY, evicted) == kept
    assert slices(without, evicted, is_routed=False) == kept
    assert slices(without, evicted) == slices(MIDWAY, pod("a"), pod("b")) == []


@pytest.mark.parametrize(
    ("weights", "selected", "added"),
    [
        ({OLD: 100}, OLD, []),
        ({OLD: 90, NEW: 10}, OLD, [("shop", "new", 9000)]),
        ({OLD: 10, NEW: 90}, NEW, [("shop", "old", 8080)]),
    ],
)
def test_revisions_that_differ_in_a_port_are_each_reached_on_their_own(weights, selected, added):
    moved = (SHOP.ports[0].model_copy(update={"target_port": 9000}),)
    layout = replace(changed(MIDWAY, NEW, ports=moved), weights=weights)
    assert selectors(layout)["shop"][labels.REVISION] == selected
    found = slices(layout, pod("old", OLD), pod("new"))
    assert [each for each in found if each[0] == "shop"] == added


def test_of_three_revisions_nobody_meets_the_one_at_no_traffic():
    fix = "f" * 10
    layout = replace(midway_layout(SHOP, [NEW, fix]), weights={OLD: 60, NEW: 40})
    assert selectors(layout)["shop"][labels.REVISION] == OLD
    found = slices(layout, pod("old", OLD), pod("new"), pod("fix", fix))
    assert [each for each in found if each[0] == "shop"] == [("shop", "new", 8080)]


def with_other_service(number, target, *, is_ours=True, **spec):
    ports = [{"name": "web", "containerPort": 80}, {"name": "api", "containerPort": number}]
    template = {"spec": {"containers": [{"name": "app", "image": "shop:v1", "ports": ports}]}}
    own = [{"name": "http", "port": 80, "targetPort": (target or number) if is_ours else 80}]
    theirs = {"selector": {"app": "shop"}, "ports": [{"port": 81, "targetPort": number}]}
    shop = service(ports=own, template=template, otherServices=["other"], **spec)
    return resolved([shop, document("v1", "Service", "other", spec=theirs)])


def other_service(new, old, traffic):
    """Its target, and the revision that it selects."""
    layout = midway_layout(new, [old.revision])
    layout = replace(
        layout,
        revisions={each.revision: freeze(each) for each in (old, new)},
        weights={old.revision: 100 - traffic, new.revision: traffic},
        stable=old.revision,
        candidate=new.revision,
    )
    (made,) = (x for x in traffic_objects(new, layout) if x["metadata"]["name"] == "other")
    return made["spec"]["ports"][0]["targetPort"], made["spec"]["selector"].get(labels.REVISION)


def test_another_service_moves_its_port_only_along_with_its_selector():
    old, new = with_other_service(8080, None), with_other_service(9000, None)
    assert other_service(new, old, 10) == (8080, old.revision)
    assert other_service(new, old, 90) == (9000, new.revision)


@pytest.mark.parametrize("is_ours", [True, False])
def test_another_service_follows_a_port_that_moves_by_its_name(is_ours):
    old, new = (with_other_service(number, "api", is_ours=is_ours) for number in (8080, 9000))
    assert other_service(new, old, 10) == ("api", None)
    assert other_service(new, new, 10)[0] == 9000


def test_another_service_leads_to_the_proxy_of_the_revision_that_it_selects():
    plain, proxied = with_other_service(8080, None), with_other_service(8080, None, proxy=True)
    assert other_service(proxied, plain, 10) == (8080, plain.revision)
    assert other_service(proxied, plain, 90) == (28080, proxied.revision)
    assert other_service(plain, proxied, 10) == (28080, proxied.revision)
