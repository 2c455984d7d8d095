"""What every kind in the registry must do, against Kubernetes' own controllers."""

from pathlib import Path

import pytest

from reconciler.workloads import IN_PLACE, WORKLOADS, is_replica, is_workload
from tests.support import foreign
from tests.support.project import pod_template
from tests.support.waiting import eventually

RIGHTS = Path(__file__).parents[2] / "deploy/chart/templates/controller-rights.yaml"
each_kind = pytest.mark.parametrize("kind", WORKLOADS.values(), ids=WORKLOADS)
# The others have no controller of Kubernetes' own, and are tested beside their stand-ins.
built_in = {name: kind for name, kind in WORKLOADS.items() if kind.group == "apps"}
each_built_in = pytest.mark.parametrize("kind", built_in.values(), ids=built_in)


def start(project, kind, name, **pod):
    """All have the same labels, so only ownerReferences tell their pods apart."""
    template, plural = pod_template("v1"), f"{kind.kind.lower()}s"
    template["spec"] |= pod
    template["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "sandbox-2"}  # for a DaemonSet
    made = foreign.workload(project, template, 1, name, kind.kind, {"app": "shop"})
    project.create(plural, made)
    return lambda: project.get(plural, name)


@each_built_in
def test_it_knows_its_own_pods_and_why_it_has_none(project, kind):
    own, other = start(project, kind, "own"), start(project, kind, "own-too")
    refused = start(project, kind, "refused", priorityClassName="missing")
    eventually(lambda: project.ready() == ["v1"] * 2 and kind.pod_count(own()) == 1)

    pods = project.pods()
    assert is_workload(own())
    assert [is_replica(pod) for pod in pods] == [True, True]
    owners = sorted((kind.owns(own(), pod), kind.owns(other(), pod)) for pod in pods)
    assert owners == [(False, True), (True, False)]
    assert (kind.is_updating(own()), kind.creation_failure(own())) == (False, None)
    if kind.kind not in IN_PLACE:  # which tell it only in events
        assert "missing" in eventually(lambda: kind.creation_failure(refused()))["message"]


@each_kind
def test_the_chart_lets_the_controller_use_it(kind):
    assert f"{kind.kind.lower()}s" in RIGHTS.read_text()
