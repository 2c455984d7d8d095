"""Which of the things that a plain object goes through are committed, and when."""

from dataclasses import replace

from reconciler.controller.objects.health import deadline_of
from reconciler.controller.objects.phases import Course, advance
from reconciler.health import HealthState, ObjectHealth

WELL = ObjectHealth.current("ready")
SHORT = ObjectHealth.in_progress("LessReady", "short")
CRASH = ObjectHealth.faulty("CrashLoopBackOff", "crashes")
STALLED = ObjectHealth(HealthState.FAILED, "Stalled", "stalled")
CHANGED, HEALTHY = Course(is_changed=True), Course("Healthy", "ready", reasons=("ready",))


def reports(course, story, until=4000):
    """`story` has what is seen from each time on. Only events and asked-for delays wake it."""
    found, now = [], 0
    while now <= until:
        seen = story[max(at for at in story if at <= now)]
        before, (course, delay) = course, advance(course, seen, now, deadline=600)
        if (course.phase, course.message) != (before.phase, before.message):
            found.append((now, course.phase, course.message))
        assert delay is None or delay > 0
        now = min([until + 1, now + (delay or until + 1), *(at for at in story if at > now)])
    return found


def test_a_long_rollout_that_advances_is_two_reports_however_many_pods():
    story = {100 * n: replace(SHORT, progress=n) for n in range(30)} | {3000: WELL}
    assert reports(CHANGED, story) == [(5, "Progressing", "short"), (3005, "Healthy", "ready")]


def test_a_fault_is_told_at_once_and_is_degraded_and_then_failed():
    assert reports(CHANGED, {0: SHORT, 10: CRASH, 900: WELL})[1:] == [
        (10, "Progressing", "crashes"),
        (70, "Degraded", "crashes"),
        (600, "Failed", "no progress for 10m: crashes"),
        (905, "Healthy", "ready"),
    ]


def test_a_pod_that_is_ready_between_its_crashes_is_never_healthy():
    story = {at + n: seen for at in range(0, 200, 10) for n, seen in ((0, WELL), (2, CRASH))}
    assert [each[1] for each in reports(CHANGED, story, 200)] == ["Progressing", "Degraded"]


def test_what_passes_by_itself_is_not_reported():
    assert (
        reports(HEALTHY, {0: SHORT, 100: WELL, 200: CRASH, 250: WELL, 300: STALLED, 302: WELL})
        == []
    )


def test_what_was_healthy_is_degraded_without_a_cause_too():
    assert reports(HEALTHY, {0: SHORT}, 500) == [(120, "Degraded", "short")]


def test_its_own_word_that_it_has_failed_needs_no_deadline():
    assert reports(CHANGED, {0: STALLED}) == [(5, "Failed", "stalled")]


def test_relapses_become_one_long_spell():
    story = {at + n: seen for at in range(0, 4000, 200) for n, seen in ((0, CRASH), (100, WELL))}
    phases = [each[1] for each in reports(HEALTHY, story, 3999)]
    assert phases == ["Degraded", "Healthy", "Degraded", "Healthy", "Degraded"]


def test_an_operator_with_ever_new_reasons_makes_few_commits():
    story = {at: ObjectHealth.in_progress(f"Try{at}", f"try {at}") for at in range(0, 4000, 7)}
    assert len(reports(CHANGED, story)) == 10


def test_what_waits_for_others_never_fails():
    waiting = ObjectHealth.waiting("NotBound", "unbound")
    assert reports(CHANGED, {0: waiting}) == [(0, "Progressing", "unbound")]


def test_the_deadline_leaves_a_slow_pod_the_time_of_its_startup_probe():
    probe = {"periodSeconds": 10, "failureThreshold": 180}
    spec = {"template": {"spec": {"containers": [{"name": "model", "startupProbe": probe}]}}}
    model = {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "a"},
        "spec": spec,
    }
    assert (deadline_of(model, model), deadline_of(model, None)) == (2400, 600)
