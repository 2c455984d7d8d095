"""The peak that a status gives."""

from dataclasses import replace

from reconciler.controller.services.peak import with_peak
from reconciler.dashboard.rows import Row
from reconciler.render.revision import Revision
from reconciler.rollout.simulation import settled
from reconciler.status.record import Status
from tests.support.services import V1, V2, service


def template(**limits):
    container = {"name": "app", "image": "app", "resources": {"limits": limits}}
    return {"spec": {"containers": [container]}}


OLD = {V1: Revision(template(cpu=2, memory="1Gi", **{"nvidia.com/gpu": 1}))}
NEW = service(V2, 4, surge=1).but(
    template=template(cpu="500m", memory="1Gi", **{"nvidia.com/gpu": 2})
)
UNDER_WAY = replace(settled(V1), revision=V2)


def status(phase, commit="b", revision=V2):
    return Status(phase=phase, commit=commit, revision=revision, replicas=4)


def test_it_is_that_of_the_plan_and_stays_until_the_next_commit():
    before = status("Healthy", "a", V1)
    started = with_peak(status("Progressing"), before, NEW, UNDER_WAY, OLD)
    assert started.peak == (8.5, 5 * 2**30, 9)
    assert Status.decode(started.encode()) == started
    assert b"peakGpus: 9" in started.encode()
    assert Row.of(NEW.key, started, None).as_json()["peak"] == "8.5 CPU, 5 GiB, 9 GPU"
    ended = with_peak(status("Healthy"), started, NEW, settled(V2), {})
    assert ended.peak == started.peak
    assert b"peak" not in with_peak(status("Healthy", "c"), ended, NEW, settled(V2), {}).encode()


def test_it_is_no_reason_for_a_commit():
    plain = status("Progressing")
    found = with_peak(plain, None, NEW, UNDER_WAY, OLD)
    assert any(found.peak)
    assert found.milestone == plain.milestone
