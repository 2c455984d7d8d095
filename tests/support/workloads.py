"""A workload of each kind that stays a document of its own, and what goes with it."""

from tests.support.documents import document, pod, service
from tests.support.in_place import CLAIM
from tests.support.leader_worker_sets import leader_worker_set

KINDS = ["StatefulSet", "DaemonSet", "LeaderWorkerSet"]
APP = {"app": "work"}


def workload(kind, image="app:v1", container=(), **spec):
    template = pod(image, **dict(container)) | {"metadata": {"labels": dict(APP)}}
    if kind == "LeaderWorkerSet":
        return leader_worker_set(template, pod(image), "work", **spec)
    own = {"serviceName": "peers", "replicas": 3, "volumeClaimTemplates": [CLAIM]}
    pods = {"selector": {"matchLabels": dict(APP)}, "template": template}
    return document("apps/v1", kind, "work", spec=pods | (own if kind == KINDS[0] else {}) | spec)


def reader(kind, **spec):
    return service(workloadRef={"kind": kind, "name": "work"}, **spec)


def autoscaler(kind, **target):
    spec = {"scaleTargetRef": {"kind": kind, "name": "work", **target}, "maxReplicas": 5}
    return document("autoscaling/v2", "HorizontalPodAutoscaler", "work", spec=spec)
