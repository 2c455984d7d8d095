"""The objects of a service with roles, and what the controller reads back from them."""

from dataclasses import replace

import pytest

from reconciler.controller.service_rollout import STATE, State
from reconciler.controller.services import roles
from reconciler.controller.services.layout import layout_of, running_revisions
from reconciler.core.names import baseline_revision
from reconciler.core.ownership import part_of
from reconciler.kube.pods import count_pods, trim_pod
from reconciler.render import copies
from reconciler.render.hooks import hook_job
from reconciler.render.layout import Layout
from reconciler.render.manifests import all_objects, settled_layout
from reconciler.render.workloads import freeze, workloads
from reconciler.rollout.observed import Observed
from reconciler.rollout.simulation import settled
from reconciler.rollout.step import Scale
from reconciler.spec.hooks import Hook
from tests.support.documents import resolved, service
from tests.support.roles import PORTS, with_roles


def shop(*arguments, **fields):
    return resolved([with_roles(*arguments, **fields)])


def of_kind(kind, objects):
    return {x["metadata"]["name"].removeprefix("shop-"): x for x in objects if x["kind"] == kind}


def selected(a_service, objects):
    """The workloads whose pods it leads to."""
    pods = (each["spec"]["template"] for each in of_kind("Deployment", objects).values())
    wanted = a_service["spec"]["selector"].items()
    return sorted(part_of(x) for x in pods if wanted <= x["metadata"]["labels"].items())


def running(objects):
    """With a ready pod for each that the Deployments ask for."""
    pods = []
    for name, each in of_kind("Deployment", objects).items():
        template = each["spec"]["template"]
        for index in range(each["spec"]["replicas"]):
            identity = {"name": f"{name}-{index}", "uid": f"{name}-{index}"}
            metadata = (
                template["metadata"] | identity | {"ownerReferences": [{"kind": "ReplicaSet"}]}
            )
            status = {"conditions": [{"type": "Ready", "status": "True"}]}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}
            pods.append(trim_pod(template | pod))
    return [*objects, *pods]


def sizes_after(live, asked, stable, scale=None):
    """What one reconcile writes, with no ServiceRollout to go by."""
    observed = Observed(count_pods(live, 0))
    known = roles.at_todays_sizes(asked, running_revisions(live, {}), observed)
    observed = roles.in_replicas(asked, known, settled(stable), observed, live)
    layout = layout_of(asked, settled(stable), observed, known, scale)
    made = list(workloads(asked, layout))
    return {part_of(x).removeprefix(stable).lstrip("-"): x["spec"]["replicas"] for x in made}, made


def test_every_revision_calls_only_its_own_roles():
    old, new = shop("v1"), shop("v2", env=[{"name": "URL", "value": "$(RECONCILER_PREFILL_HOST)"}])
    copy = baseline_revision(old.revision, new.revision)
    revisions = {old.revision: freeze(old), new.revision: freeze(new)}
    revisions[copy] = copies.baseline(copy, *revisions.values(), "NEW")
    weights = {old.revision: 50, new.revision: 25, copy: 25}
    objects = all_objects(
        new, Layout(revisions, dict.fromkeys(revisions, 1), weights, "", old.revision)
    )
    services = of_kind("Service", objects)
    for name, deployment in of_kind("Deployment", objects).items():
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        env, revision = {x["name"]: x["value"] for x in container["env"]}, name.partition("-")[0]
        assert f"{env['RECONCILER_REVISION']}-{env['RECONCILER_ROLE']}" == name
        assert len(env) == len(container["env"]) and "URL" not in list(env)[:-1]
        for role, port in (("PREFILL", "9000"), ("DECODE", "8080")):
            called = services[env[f"RECONCILER_{role}_HOST"].removeprefix("shop-")]
            assert selected(called, objects) == [f"{revision}-{role.lower()}"]
            assert env[f"RECONCILER_{role}_PORT"] == port
    assert selected(services["shop"], objects) == sorted(f"{x}-decode" for x in revisions)
    assert selected(services[new.revision], objects) == [f"{new.revision}-decode"]


@pytest.mark.parametrize("to_roles", [True, False])
def test_between_a_template_and_roles_the_service_selects_the_busiest_side(to_roles):
    plain, split = resolved([service(ports=PORTS)]), shop()
    old, new = (plain, split) if to_roles else (split, plain)
    revisions = {old.revision: freeze(old), new.revision: freeze(new)}
    weights = {old.revision: 75, new.revision: 25}
    objects = all_objects(
        new, Layout(revisions, dict.fromkeys(revisions, 1), weights, "", old.revision)
    )
    wanted = old.revision if to_roles else f"{old.revision}-decode"
    assert selected(of_kind("Service", objects)["shop"], objects) == [wanted]


def test_a_revision_is_the_same_stored_and_read_back():
    asked = shop("v1", 2, 3)
    layout = settled_layout(asked)
    state = State(settled(asked.revision), layout.revisions)
    for known in (
        STATE.decode(STATE.encode(state)).revisions,
        running_revisions(all_objects(asked, layout), {}),
    ):
        assert all_objects(asked, replace(layout, revisions=known)) == all_objects(asked, layout)


@pytest.mark.parametrize(
    ("before", "after", "sizes"),
    [
        (service(replicas=6), with_roles("v2", 2, 4), {"": 6}),
        (service(replicas=1), with_roles("v2", 2, 4), {"": 1}),
        (with_roles("v1", 2, 4), service(replicas=9), {"decode": 4, "prefill": 2}),
        (with_roles("v1", 2, 4), with_roles("v2", 1, 4), {"decode": 4, "prefill": 2}),
        (with_roles("v1", 2, 4), with_roles("v2", 4, 4), {"decode": 4, "prefill": 2}),
        (with_roles("v1", 2, 4), with_roles("v1", 1, 4), {"decode": 4, "prefill": 1}),
        (with_roles("v1", 2, 4), with_roles("v1", 2, 6), {"decode": 6, "prefill": 2}),
    ],
)
def test_other_counts_take_no_pod_from_what_serves(before, after, sizes):
    old, new = resolved([before]), resolved([after])
    live = running(all_objects(old, settled_layout(old)))
    assert sizes_after(live, new, old.revision)[0] == sizes


def test_a_new_ratio_in_mid_rollout_adds_no_pod_until_the_budget_has_room():
    old, new, asked = shop("v1", 10, 10), shop("v2", 10, 10), shop("v2", 3, 10)
    stable, canary = old.revision, new.revision
    revisions, weights = {stable: freeze(old), canary: freeze(new)}, {stable: 70, canary: 30}
    made = all_objects(new, Layout(revisions, {stable: 8, canary: 2}, weights, "", stable))

    def decode_pods(scale=None):
        sizes, made[:] = sizes_after(running(made), asked, stable, scale)
        return sizes["decode"], sizes[f"{canary}-decode"]

    assert [decode_pods(), decode_pods()] == [(8, 2), (8, 2)]
    assert decode_pods(Scale(stable, 2)) == (7, 2)
    assert decode_pods() == (7, 6)


def test_a_resize_that_changes_no_pod_is_still_seen():
    old, new = shop("v1", 2, 4), resolved([service(replicas=9)])
    live = running(all_objects(old, settled_layout(old)))
    sizes, made = sizes_after(live, new, old.revision, Scale(old.revision, 8))
    assert sizes == {"decode": 4, "prefill": 2}
    assert count_pods(running(made), 0)[old.revision].wanted == 8


def test_a_role_keeps_its_last_pod_while_one_that_calls_it_runs():
    asked = shop()
    stable, live = asked.revision, running(all_objects(asked, settled_layout(asked)))
    sizes, made = sizes_after(live, asked, stable, Scale(stable, 0))
    assert sizes == {"decode": 0, "prefill": 1}
    assert sizes_after(running(made), asked, stable)[0] == {"decode": 0, "prefill": 0}


def test_a_hook_runs_in_the_role_that_has_its_container():
    document = with_roles()
    document["spec"]["roles"]["prefill"]["template"]["spec"]["containers"][0]["name"] = "loader"
    asked = resolved([document])
    for container, role in ((None, "decode"), ("loader", "prefill")):
        hook = Hook(name="fetch", command=("true",), container=container)
        pod = hook_job(asked, freeze(asked), hook, "job")["spec"]["template"]["spec"]
        assert {"name": "RECONCILER_ROLE", "value": role} in pod["containers"][0]["env"]
