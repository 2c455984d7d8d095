"""Single decisions of an experiment, and the status that kubectl shows of them."""

import pytest

from reconciler.experiment import manifests
from reconciler.experiment.argo_status import view
from reconciler.experiment.decide import decide
from reconciler.experiment.state import (
    ExperimentState,
    ReplicaCounts,
    TemplateState,
    TemplateStatus,
)
from reconciler.experiment.templates import DesiredTemplate, ObservedTemplate
from tests.support.documents import pod
from tests.support.experiments import analysis, resolved, variant

ABSENT, EMPTY = ObservedTemplate(), ObservedTemplate(0)


def pods(available, **more):
    return ObservedTemplate(2, ReplicaCounts(2, available, available), **more)


class Passes:
    """An experiment with one template of two pods, and what its last pass decided and showed."""

    def __init__(self, **spec):
        self.experiment = resolved(templates=[variant(replicas=2)], **spec)
        self.state, self.shown = ExperimentState(self.experiment.identity), {}

    def see(self, now, template, problem=""):
        seen = {"bar": template}
        decision = decide(self.experiment, self.state, seen, now)
        self.state, self.requeue_after = decision.state, decision.requeue_after
        self.wanted = decision.wanted.get("bar")
        self.shown = view(
            self.experiment, self.state, seen, problem=problem, before=self.shown, now=now
        )
        return self

    def condition(self, kind):
        return next(each for each in self.shown["conditions"] if each["type"] == kind)

    @property
    def reasons(self):
        """Of the conditions that hold."""
        return {x["type"]: x["reason"] for x in self.shown["conditions"] if x["status"] == "True"}


def test_a_replica_set_starts_empty_and_then_gets_its_pods():
    run = Passes().see(0, ABSENT)
    assert (run.shown["phase"], run.wanted) == ("Pending", DesiredTemplate(0))
    assert run.reasons == {"Progressing": "ReplicaSetUpdated"}
    assert run.see(1, EMPTY).wanted == DesiredTemplate(2)


def test_the_duration_and_the_analyses_start_when_every_pod_is_available():
    run = Passes(duration="40s", analyses=[analysis("speed")]).see(0, pods(1))
    assert (run.state.runs, "availableAt" in run.shown) == ({}, False)
    assert run.shown["message"] == "waiting for bar (1 of 2 available)"
    run.see(70, pods(2))
    assert (run.shown["phase"], run.shown["availableAt"]) == ("Running", "1970-01-01T00:01:10Z")
    assert (list(run.state.runs), run.requeue_after) == (["speed"], 40)
    assert [each["name"] for each in run.shown["analysisRuns"]] == ["speed"]


def test_without_a_duration_it_runs_on_and_needs_no_timer():
    run = Passes().see(0, pods(2)).see(9000, pods(2))
    assert (run.shown["phase"], run.requeue_after) == ("Running", None)
    assert run.reasons == {"Progressing": "NewReplicaSetAvailable", "Running": "ExperimentRunning"}


def test_pods_outlive_the_end_by_the_delay():
    run = Passes(duration="40s", scaleDownDelaySeconds=7).see(0, pods(2))
    assert run.see(40, pods(2)).shown["phase"] == "Running"
    assert run.see(41, pods(2)).reasons == {"Completed": "ExperimentCompleted"}
    assert (run.wanted, run.requeue_after) == (DesiredTemplate(2, scale_down_at=48), 7)
    assert [run.see(now, pods(2, scale_down_at=48)).wanted.size for now in (47, 48)] == [2, 0]


def test_pods_that_do_not_come_fail_it_at_the_deadline():
    stuck = pods(0, replica_failure="the quota is used up")
    run = Passes(progressDeadlineSeconds=25).see(0, stuck)
    assert (run.requeue_after, run.see(25, stuck).shown["phase"]) == (25, "Pending")
    assert run.see(26, stuck).reasons == {
        "Completed": "ExperimentFailed",
        "ReplicaFailure": "FailedCreate",
    }
    assert run.condition("Progressing")["reason"] == "ExperimentFailed"
    (template,) = run.shown["templateStatuses"]
    assert template["status"] == "Failed"
    assert template["message"].endswith("no progress for 25s: the quota is used up")


def test_a_refused_write_is_an_error_that_lasts():
    run = Passes().see(0, ObservedTemplate(refusal="forbidden")).see(1, ABSENT)
    assert (run.shown["phase"], run.wanted) == ("Error", None)
    assert run.condition("ReplicaFailure")["message"] == "template bar: forbidden"


def test_a_condition_keeps_the_time_at_which_it_last_flipped():
    def times():
        found = run.condition("InvalidSpec")
        return found["status"], found["lastTransitionTime"][-3:], found["lastUpdateTime"][-3:]

    run = Passes().see(1, pods(2)).see(2, pods(2))
    assert times() == ("False", "01Z", "01Z")
    run.see(3, pods(2), problem="one fault").see(4, pods(2), problem="another")
    assert times() == ("True", "03Z", "04Z")


@pytest.mark.parametrize(("service", "name"), [({}, "foo-bar"), ({"name": "front"}, "front")])
def test_a_service_selects_the_pods_of_its_template_on_their_ports(service, name):
    served = pod(ports=[{"name": "web", "containerPort": 8443}])
    experiment, state = (
        resolved(templates=[variant("bar", served, service=service)]),
        ExperimentState("run"),
    )
    place = experiment, state, experiment.templates[0], "uid"
    made, replica_set = manifests.service(*place), manifests.replica_set(*place)
    assert made["metadata"]["name"] == name
    assert made["spec"]["selector"] == replica_set["spec"]["template"]["metadata"]["labels"]
    assert [(x["port"], x["targetPort"]) for x in made["spec"]["ports"]] == [(8443, 8443)]


def test_one_whose_templates_have_all_ended_ends_too():
    ended = {"bar": TemplateState(TemplateStatus.SUCCESSFUL, 5)}
    state = ExperimentState("run", available_at=0, templates=ended)
    assert decide(resolved(duration="1h"), state, {"bar": pods(2)}, 6).state.phase == "Successful"


def test_pods_that_are_starting_put_the_deadline_off_once():
    starting = pods(0, allowances={"app": 1500})
    run = Passes().see(0, pods(0)).see(601, starting)
    assert (run.shown["phase"], run.requeue_after) == ("Pending", pytest.approx(1499, abs=1))
    assert run.see(2101, starting).shown["phase"] == "Failed"
    run = Passes().see(0, pods(0)).see(601, starting).see(1200, pods(2))
    assert run.shown["phase"] == "Running"
