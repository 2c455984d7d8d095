"""Services with `roles`: what is part of their revision, and what is refused."""

import pytest

from tests.support.documents import config_map, pod, policy, problem, resolved, service
from tests.support.roles import PORTS, with_roles

READS = {"envFrom": [{"configMapRef": {"name": "settings"}}]}


def of(roles, **spec):
    return service(template=None, roles=roles, **spec)


def listening(*ports, **role):
    return {"template": pod(ports=[{"containerPort": each} for each in ports]), **role}


def test_the_smallest_role_with_pods_gives_the_size():
    sizes = [
        resolved([with_roles("v1", *each)]).replicas for each in [(2, 4), (5, 3), (0, 4), (0, 0)]
    ]
    assert sizes == [2, 3, 4, 0]


def test_a_revision_is_every_roles_template_and_configuration_and_no_count():
    def revision(prefill=(), text="a"):
        roles = {
            "decode": {"template": pod()},
            "prefill": {"template": pod(**READS), **dict(prefill)},
        }
        return resolved([of(roles), config_map(text=text)]).revision

    assert revision() == revision({"replicas": 7})
    changes = [{"template": pod("app:v2", **READS)}, {"serves": False}, {"ports": [{"port": 1}]}]
    assert len({revision(), revision(text="b"), *map(revision, changes)}) == 5


@pytest.mark.parametrize(
    ("roles", "serving"),
    [
        ({"web": listening(8080), "worker": listening(9090)}, ["web"]),
        ({"a": listening(), "b": listening()}, ["a", "b"]),
        ({"a": listening(8080, serves=False), "b": listening(8080)}, ["b"]),
        ({"a": listening(8080), "b": listening(serves=True)}, ["a", "b"]),
    ],
)
def test_a_role_serves_if_it_declares_the_port(roles, serving):
    found = resolved([of(roles, ports=PORTS)]).roles
    assert [name for name, role in found.items() if role.serves] == serving


TWO_PORTS = [*PORTS, {"name": "admin", "port": 9090}]
TRIAL = {"duration": "9s", "templates": [{"name": "new", "specRef": "canary"}]}


@pytest.mark.parametrize(
    ("document", "place", "reason"),
    [
        (with_roles(spec={"template": pod()}), "spec", "exactly one of"),
        (with_roles(spec={"replicas": 3}), "spec.replicas", "each role has its own"),
        (with_roles(spec={"autoscaling": {"max": 3}}), "spec.autoscaling", "kept in the ratio"),
        (with_roles(spec={"proxy": True}), "spec.proxy", "between one role and another"),
        (with_roles(spec={"adopt": True}), "spec.adopt", "only one workload"),
        (
            of({"web": {"workloadRef": {"name": "web"}}}),
            "web.workloadRef",
            "write its pod template",
        ),
        (of({"Web": listening()}), "roles.Web", "lower-case"),
        (of({"web": {"template": pod(imagePulPolicy="x")}}), "roles.web.template", "did you mean"),
        (of({"web": listening(8080, serves=False)}, ports=PORTS), "spec.roles", "no role serves"),
        (
            of({"a": listening(8080), "b": listening(8080, 9090)}, ports=TWO_PORTS),
            "roles.a",
            "would get requests for port 9090",
        ),
        (
            of({"web": listening(ports=[{"port": 1, "targetPort": "rpc"}])}),
            "roles.web.ports[0].targetPort",
            "no container of the role",
        ),
        (
            with_roles(spec={"overrides": {"stages": [{"traffic": 0, "experiment": TRIAL}]}}),
            "overrides",
            "the service has roles",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(document, place, reason):
    said = problem([document, policy()])
    assert place in said and reason in said, said


@pytest.mark.parametrize(("today", "counts"), [((3, 6), (3, 6)), ((3, 3), (2, 4))])
def test_a_pin_or_a_recovery_takes_todays_counts_only_in_its_own_ratio(today, counts):
    then, now = resolved([with_roles("v1", 2, 4)]), resolved([with_roles("v2", *today)])
    assert now.with_pods_of(then).but(revision=then.revision) == resolved(
        [with_roles("v1", *counts)]
    )
