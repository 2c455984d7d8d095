"""The health of each kind, from statuses as its controller writes them."""

import pytest

from reconciler.health import has_health, health_of, may_have_health
from reconciler.health.pods import cause_among

VERSIONS = {
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps/v1"),
    "Job": "batch/v1",
    "CronJob": "batch/v1",
    "PodDisruptionBudget": "policy/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "Ingress": "networking.k8s.io/v1",
    "Widget": "example.test/v1",
}


def live(kind, spec=None, metadata=(), **status):
    metadata = {"name": "db", "namespace": "shop", "generation": 2, **dict(metadata)}
    head = {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata}
    return head | {"spec": spec or {}, "status": status}


def true(type_, reason="", message=""):
    return {"type": type_, "status": "True", "reason": reason, "message": message}


def false(type_, reason="", message=""):
    return true(type_, reason, message) | {"status": "False"}


def deployment(spec=(), **changes):
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 3)
    conditions = [true("Available"), true("Progressing", "NewReplicaSetAvailable")]
    status = {"observedGeneration": 2, "conditions": conditions, **counts, **changes}
    return live(
        "Deployment", {"replicas": 3, "progressDeadlineSeconds": 600, **dict(spec)}, **status
    )


def stateful_set(strategy=None, **changes):
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "currentReplicas"), 3)
    status = {"observedGeneration": 2, "currentRevision": "b", "updateRevision": "b", **counts}
    return live("StatefulSet", {"replicas": 3, "updateStrategy": strategy}, **status | changes)


def daemon_set(strategy=None, **changes):
    scheduled = (f"{each}NumberScheduled" for each in ("desired", "current", "updated"))
    counts = dict.fromkeys((*scheduled, "numberReady", "numberAvailable"), 2)
    status = {"observedGeneration": 2, **counts, **changes}
    return live("DaemonSet", {"updateStrategy": strategy}, **status)


def waits(reason, **more):
    return [
        {"name": "app", "state": {"waiting": {"reason": reason, "message": "so it is"}}, **more}
    ]


ON_DELETE, PARTITION = {"type": "OnDelete"}, {"rollingUpdate": {"partition": 2}}
LATE = false("Progressing", "ProgressDeadlineExceeded", "timed out")
QUOTA = true("ReplicaFailure", "FailedCreate", "exceeded quota")
BALANCER = {"type": "LoadBalancer", "clusterIP": "10.0.0.1"}
REPLICAS = {"replicas": 1, "fullyLabeledReplicas": 1, "readyReplicas": 1}
CRD = "CustomResourceDefinition"

CASES = [
    (live("ConfigMap"), "Current", "no fault"),
    (live("ConfigMap", metadata={"deletionTimestamp": "now"}), "Terminating", "being deleted"),
    (live("Widget"), "Current", "no fault"),
    (live("Widget", observedGeneration=1, conditions=[true("Ready")]), "InProgress", "not seen"),
    (live("Widget", observedGeneration=1, conditions=[true("Stalled")]), "InProgress", "not seen"),
    (live("Widget", observedGeneration=2, conditions=[true("Ready")]), "Current", "is ready"),
    (
        live("Widget", conditions=[true("Ready"), true("Reconciling", "A", "b")]),
        "InProgress",
        "A: b",
    ),
    (live("Widget", conditions=[true("Reconciling"), true("Stalled", "A", "b")]), "Failed", "A: b"),
    (live("Widget", conditions=[false("Stalled"), false("Reconciling")]), "Current", "no fault"),
    (live("Widget", conditions=[false("Ready")]), "InProgress", "Ready is False"),
    (live("Widget", conditions=[{"type": "Ready", "status": "Unknown"}]), "InProgress", "Unknown"),
    (live("Widget", observedGeneration="7f9c", conditions="none"), "Current", "no fault"),
    (live("Widget", conditions=[false("Ready", ["a"], {"b": 1})]), "InProgress", "Ready is False"),
    (live("Widget") | {"status": "fine"}, "Current", "no fault"),
    (deployment(), "Current", "pods are ready"),
    (live("Deployment"), "InProgress", "no pod has been created"),
    (deployment(observedGeneration=1), "InProgress", "not seen"),
    (deployment(readyReplicas=0, availableReplicas=0), "InProgress", "no pod is ready"),
    (deployment(availableReplicas=2), "InProgress", "some pods are not ready"),
    (deployment(updatedReplicas=1), "InProgress", "not updated"),
    (deployment(replicas=4), "InProgress", "surplus"),
    (deployment(conditions=[true("Available")]), "InProgress", "not available"),
    (
        deployment({"progressDeadlineSeconds": 2**31 - 1}, conditions=[true("Available")]),
        "Current",
        "",
    ),
    (deployment(conditions=[LATE]), "Failed", "ProgressDeadlineExceeded: timed out"),
    (deployment(replicas=0, conditions=[QUOTA]), "InProgress faulty", "exceeded quota"),
    (deployment({"paused": True}, updatedReplicas=0), "InProgress waiting", "paused"),
    (deployment({"replicas": 0}, replicas=0, readyReplicas=0), "Current", "needs no pod"),
    (live("ReplicaSet", **REPLICAS, availableReplicas=1), "Current", "pods are ready"),
    (live("ReplicaSet", **REPLICAS), "InProgress", "no pod is ready"),
    (stateful_set(), "Current", "pods are ready"),
    (stateful_set(readyReplicas=2), "InProgress", "some pods are not ready"),
    (stateful_set(replicas=4), "InProgress", "surplus"),
    (stateful_set(currentRevision="a"), "InProgress", "not updated"),
    (stateful_set(currentReplicas=2), "InProgress", "not updated"),
    (stateful_set(PARTITION, currentRevision="a", updatedReplicas=1), "Current", ""),
    (stateful_set(PARTITION, currentRevision="a", updatedReplicas=0), "InProgress", "not updated"),
    (stateful_set(ON_DELETE, currentRevision="a", updatedReplicas=0), "Current", ""),
    (stateful_set(ON_DELETE, readyReplicas=0), "InProgress", "no pod is ready"),
    (daemon_set(), "Current", "pods are ready"),
    (live("DaemonSet", desiredNumberScheduled=0), "InProgress", "not seen"),
    (live("DaemonSet", desiredNumberScheduled=0, observedGeneration=2), "Current", "needs no pod"),
    (daemon_set(numberAvailable=1), "InProgress", "some pods are not ready"),
    (daemon_set(updatedNumberScheduled=1), "InProgress", "not updated"),
    (daemon_set(ON_DELETE, updatedNumberScheduled=0), "Current", ""),
    (live("Job"), "InProgress", "not started"),
    (live("Job", startTime="then", active=1), "InProgress", "no pod is running"),
    (live("Job", startTime="then", active=1, ready=1), "Current", "running"),
    (live("Job", conditions=[true("Suspended")]), "Current", "suspended"),
    (live("Job", conditions=[true("Complete")]), "Current", "completed"),
    (live("Job", conditions=[true("Failed", "BackoffLimitExceeded")]), "Failed", "BackoffLimit"),
    (live("Pod"), "InProgress", "not ready"),
    (live("Pod", phase="Running", conditions=[true("Ready")]), "Current", "ready"),
    (live("Pod", phase="Succeeded", conditions=[false("Ready")]), "Current", "completed"),
    (live("Pod", phase="Failed"), "Failed", "failure"),
    (live("Pod", containerStatuses=waits("ContainerCreating")), "InProgress", "not ready"),
    (live("Pod", initContainerStatuses=waits("ErrImagePull")), "InProgress faulty", "ErrImagePull"),
    (
        live("Pod", conditions=[false("PodScheduled", "Unschedulable", "no GPU")]),
        "InProgress",
        "GPU",
    ),
    (live("PersistentVolumeClaim", phase="Bound"), "Current", "bound"),
    (live("PersistentVolumeClaim", phase="Pending"), "InProgress waiting", "first pod"),
    (live("PersistentVolumeClaim", phase="Lost"), "Failed", "gone"),
    (live("Service", {"type": "LoadBalancer"}), "InProgress", "no cluster address"),
    (live("Service", BALANCER), "Current", "no external address"),
    (
        live("Service", BALANCER, loadBalancer={"ingress": [{"ip": "x"}]}),
        "Current",
        "has an external",
    ),
    (live("PodDisruptionBudget", observedGeneration=1), "InProgress", "not seen"),
    (live("PodDisruptionBudget", observedGeneration=2), "Current", "in force"),
    (live(CRD, conditions=[true("NamesAccepted"), true("Established")]), "Current", "established"),
    (live(CRD, conditions=[false("Established", "Installing")]), "InProgress", "not established"),
    (live(CRD, conditions=[false("Established", "NotAccepted")]), "Failed", "NotAccepted"),
    (live(CRD, conditions=[false("NamesAccepted", "KindConflict")]), "Failed", "KindConflict"),
]


@pytest.mark.parametrize(("manifest", "state", "words"), CASES)
def test_the_rules(manifest, state, words):
    found = health_of(manifest)
    assert found.state + " faulty" * found.is_faulty + " waiting" * found.is_waiting == state
    assert words in found.message


def test_only_what_can_report_has_a_health():
    silent = ["ConfigMap", "Secret", "Service", "CronJob", "Ingress"]
    assert not any(may_have_health(live(each, conditions=[false("Ready")])) for each in silent)
    assert may_have_health(live("Widget")) and not has_health(live("Widget"))
    assert has_health(live("Widget", observedGeneration=2))
    assert has_health(live("Widget", conditions=[false("Stalled")]))
    assert has_health(live("Service", BALANCER))


def test_a_message_is_one_bounded_line():
    said = "a\r\n\x1b[2Jb https://me:pass@host/ " + "c" * 100_000
    found = health_of(live("Widget", conditions=[false("Ready", "", said)]))
    assert found.message.startswith("a [2Jb https://***@host/ c")
    assert len(found.message) == 400
    assert len(health_of(live("Widget", conditions=[false("Ready", said)])).reason) == 80


def test_each_step_of_a_rollout_is_progress():
    steps = [(3, 0, 3), (4, 1, 3), (4, 1, 4), (4, 2, 3), (4, 2, 4), (4, 3, 3), (4, 3, 4)]
    seen = [
        health_of(
            deployment(
                replicas=n, updatedReplicas=new, readyReplicas=ready, availableReplicas=ready
            )
        ).progress
        for n, new, ready in steps
    ]
    assert seen[2] < seen[4] < seen[6] and seen[6] > seen[0]


def pod(name, owner, revision, made, **status):
    label = "pod-template-hash" if owner[0] == "ReplicaSet" else "controller-revision-hash"
    owners = [{"kind": owner[0], "name": owner[1]}]
    metadata = {"name": name, "labels": {label: revision}, "ownerReferences": owners}
    return live("Pod", metadata=metadata | {"creationTimestamp": made}, **status)


def test_the_cause_is_that_of_an_own_pod_of_the_newest_revision():
    last = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "token hunter2"}}
    crashing = {"containerStatuses": waits("CrashLoopBackOff", lastState=last)}
    old = pod("old", ("ReplicaSet", "db-a"), "a", "1", **crashing)
    starting = pod("new", ("ReplicaSet", "db-b"), "b", "2")
    foreign = pod("other", ("ReplicaSet", "db-backup-c"), "c", "3", **crashing)
    assert cause_among(deployment(), [old, starting, foreign]) is None
    assert cause_among(deployment(), []) is None
    found = cause_among(deployment(), [old, foreign])
    assert found.message == "pod old: CrashLoopBackOff: so it is (last exit 137 OOMKilled)"

    stuck = pod("db-2", ("StatefulSet", "db"), "a", "1", **crashing)
    assert "db-2 is stuck on an earlier revision" in cause_among(stateful_set(), [stuck]).message
