"""What the in-place strategy does in the cases that matter most."""

from random import Random

from reconciler.spec.controls import Order
from tests.support.in_place_world import DaemonSetWorld, StatefulSetWorld
from tests.support.services import V1, V2, service


def running(kind, size, **policy):
    policy = {"strategy": "inPlace", "surge": 1, "progressDeadline": "2m", **policy}
    return kind(Random(0), service(V1, size, **policy))


def revisions(world):
    return [world.pods[name].revision for name in world.places()]


def test_a_bad_revision_takes_one_pod_however_large_a_step_is():
    world = running(StatefulSetWorld, 6, surge=3)
    kept = [world.pods[f"db-{index}"] for index in range(5)]
    world.broken.add(V2)
    world.push(revision=V2)
    world.run()
    assert (world.progress.report.phase, revisions(world)) == ("RolledBack", [V1] * 6)
    assert [world.pods[f"db-{index}"] for index in range(5)] == kept


def test_a_pod_that_drains_is_spared_when_another_member_fails():
    world = running(StatefulSetWorld, 3)
    world.longest_drain, draining = 1000, world.pods["db-2"]
    world.push(revision=V2)
    world.run(until=lambda: draining.drained_at)
    world.crash(world.pods["db-0"], back_in=30)
    world.run(until=lambda: not draining.drained_at)
    assert (world.pods["db-2"], world.is_ready(world.pods["db-0"])) == (draining, False)


def test_a_fix_goes_first_to_the_pod_that_holds_the_others_up():
    world = running(StatefulSetWorld, 3, stages=[{"replicas": 1, "approval": True}])
    world.broken.add(V1)
    world.crash(world.pods["db-0"])
    world.run()
    world.push(revision=V2)
    world.run()
    assert (world.progress.report.gate, revisions(world)) == ("approval", [V2, V1, V1])


def test_a_stateful_set_that_grows_at_a_gate_keeps_to_the_stage():
    world = running(StatefulSetWorld, 3, stages=[{"replicas": 1, "approval": True}])
    world.push(revision=V2)
    world.run()
    world.push(replicas=6)
    world.run(until=lambda: len(world.pods) == 6)
    assert revisions(world) == [V1, V1, V2, V1, V1, V1]


def test_an_agent_that_brings_its_node_down_reaches_no_second_one():
    world = running(DaemonSetWorld, 5)
    world.push(revision=V2)
    world.run(until=lambda: any(pod.revision == V2 for pod in world.pods.values()))
    (node,) = (name for name, pod in world.pods.items() if pod.revision == V2)
    others = {name: pod for name, pod in world.pods.items() if name != node}
    world.change_node(node, ready=False)
    world.run()
    assert f"the node {node} has a pod of {V2}" in world.progress.failure
    assert {name: world.pods[name] for name in others} == others


def test_a_node_that_was_down_comes_back_with_the_new_revision():
    world = running(DaemonSetWorld, 4)
    world.change_node("node-2", ready=False)
    world.push(revision=V2)
    world.run()
    assert world.progress.stable == V2
    world.change_node("node-2", ready=True)
    world.run(until=lambda: world.pods["node-2"].revision == V2)
    assert "RollingBack" not in [report.phase for report in world.reports]


def test_a_stage_whose_labels_match_no_node_does_not_pass():
    world = running(DaemonSetWorld, 3, stages=[{"nodes": {"zone": "none"}}])
    before = dict(world.pods)
    world.push(revision=V2)
    world.run()
    assert "none of its nodes has the labels zone=none" in world.progress.failure
    assert world.pods == before


def most_leaving_in_an_urgent_abort(kind):
    world = running(kind, 5, stages=[{"replicas": 4, "approval": True}])
    world.push(revision=V2)
    world.run()
    world.tell(orders={"git": Order(action="abort", revision=V2, urgent=True)})
    world.run(until=lambda: world.progress.replacement and world.progress.replacement.started)
    assert world.progress.weights == {V1: 100}
    return len(world.progress.replacement.instances)


def test_an_urgent_rollback_takes_every_agent_but_one_member_of_a_quorum():
    assert most_leaving_in_an_urgent_abort(DaemonSetWorld) == 4
    assert most_leaving_in_an_urgent_abort(StatefulSetWorld) == 1


def with_a_node_that_cannot_run_it(**policy):
    world = running(DaemonSetWorld, 5, **policy)
    world.broken.add("node-3")
    world.crash(world.pods["node-3"])
    world.run(until=lambda: world.now > 1100)
    world.push(revision=V2)
    world.run()
    return world


def test_a_node_that_was_failing_already_fails_no_release_and_still_gets_it():
    world = with_a_node_that_cannot_run_it(stages=[{"replicas": "100%", "pause": "1m"}])
    assert (world.progress.stable, revisions(world)) == (V2, [V2] * 5)

    world.run(until=lambda: world.now > world.progress.stable_since + 60)
    world.push(revision=V1)
    world.run()
    assert (world.progress.stable, revisions(world)) == (V1, [V1] * 5)


def test_nor_does_it_block_a_rollback():
    world = with_a_node_that_cannot_run_it(stages=[{"replicas": 3, "approval": True}])
    assert (revisions(world).count(V2), world.pods["node-3"].revision) == (3, V1)
    world.tell(orders={"git": Order(action="abort", revision=V2)})
    world.run()
    assert (world.progress.report.phase, revisions(world)) == ("RolledBack", [V1] * 5)


def test_a_fix_for_an_agent_that_fails_everywhere_must_show_that_it_works():
    world = running(DaemonSetWorld, 5, stages=[{"replicas": 1}])
    world.broken |= {V1, V2}
    for pod in list(world.pods.values()):
        world.crash(pod)
    world.run(until=lambda: world.now > 1100)
    world.push(revision=V2)
    world.run()
    assert (world.progress.stable, bool(world.progress.failure)) == (V1, True)
