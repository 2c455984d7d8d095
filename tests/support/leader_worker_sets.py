"""A stand-in for the controller of kubernetes-sigs/lws, in one namespace.

Like the real one, it makes a headless Service and a StatefulSet of leaders for each set, and a
StatefulSet of workers for each leader, so Kubernetes' own controllers run and remove the pods. It
follows `startupPolicy` and `restartPolicy`. It has no webhooks, and no rolling update of its own.
"""

import threading
from contextlib import contextmanager, suppress

from reconciler.core.objects import dig, marked
from reconciler.sandbox.api import ApiError
from tests.support.waiting import eventually
from tests.support.witness import is_ready

API_VERSION, KIND = "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"
NAME, GROUP_INDEX, WORKER_INDEX, SIZE, LEADER = (
    f"leaderworkerset.sigs.k8s.io/{name}"
    for name in ("name", "group-index", "worker-index", "size", "leader-name")
)

_DEFINITION = {
    "metadata": {"name": "leaderworkersets.leaderworkerset.x-k8s.io"},
    "spec": {
        "group": "leaderworkerset.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": KIND, "plural": "leaderworkersets"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


def leader_worker_set(leader, worker, name="model", namespace="shop", group=(), **spec):
    templates = {"leaderTemplate": leader} if leader else {}
    templates |= {"workerTemplate": worker, "size": 2, **dict(group)}
    return {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": 2, "leaderWorkerTemplate": templates, **spec},
    }


def leader_of(pod):
    return dig(pod, "metadata", "annotations", LEADER, default=pod["metadata"]["name"])


@contextmanager
def running_sets(project):
    with suppress(ApiError):  # another test has made it
        project.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _DEFINITION)
    eventually(lambda: project.api.get(project.path("leaderworkersets")))
    stop = threading.Event()

    def run():
        while not stop.wait(0.15):
            with suppress(ApiError):  # a race with a deletion, which the next round sees
                _Round(project).reconcile()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _Round:
    def __init__(self, project):
        self.project, self.api = project, project.api
        self.sets, self.pods, self.stateful_sets = (
            {x["metadata"]["name"]: x for x in self.api.list(project.path(plural))}
            for plural in ("leaderworkersets", "pods", "statefulsets")
        )

    def reconcile(self):
        for name, each in self.sets.items():
            pods = [x for x in self.pods.values() if dig(x, "metadata", "labels", NAME) == name]
            leaders = [x for x in pods if leader_of(x) == x["metadata"]["name"]]
            self._run_leaders(each)
            for leader in leaders:
                self._run_workers(each, leader)
            if _group(each, "restartPolicy") in (None, "RecreateGroupOnPodRestart"):
                self._restart_groups(pods)
            self._report(each, leaders)

    def _run_leaders(self, lws):
        name, replicas = lws["metadata"]["name"], lws["spec"]["replicas"]
        if live := self.stateful_sets.get(name):
            if live["spec"]["replicas"] != replicas:
                path = self.project.path("statefulsets", name)
                self.api.patch(path, {"spec": {"replicas": replicas}})
            return
        if not self.project.get("services", name):
            spec = {"clusterIP": "None", "selector": {NAME: name}, "publishNotReadyAddresses": True}
            self.project.create("services", {"metadata": _owned(name, lws, lws), "spec": spec})
        template = _group(lws, "leaderTemplate") or _group(lws, "workerTemplate")
        self._create(name, lws, lws, template, {WORKER_INDEX: "0"}, {}, replicas=replicas)

    def _run_workers(self, lws, leader):
        name, workers = leader["metadata"]["name"], (_group(lws, "size") or 1) - 1
        is_early = lws["spec"].get("startupPolicy") == "LeaderReady" and not is_ready(leader)
        if workers and not (name in self.stateful_sets or is_early or _is_deleted(leader)):
            owner = leader | {"apiVersion": "v1", "kind": "Pod"}
            labels, template = {GROUP_INDEX: name.rpartition("-")[2]}, _group(lws, "workerTemplate")
            spec = {"replicas": workers, "ordinals": {"start": 1}}
            self._create(name, lws, owner, template, labels, {LEADER: name}, **spec)

    def _create(self, name, lws, owner, template, labels, annotations, **spec):
        labels = labels | {NAME: lws["metadata"]["name"]}
        annotations = annotations | {SIZE: str(_group(lws, "size") or 1)}
        spec |= {
            "serviceName": lws["metadata"]["name"],
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": marked({"metadata": {}} | template, labels, annotations),
        }
        # The set's own labels and annotations are copied too, as recent releases do.
        copied = {field: lws["metadata"].get(field, {}) for field in ("labels", "annotations")}
        metadata = _owned(name, lws, owner) | copied
        self.project.create("statefulsets", {"metadata": metadata, "spec": spec})

    def _restart_groups(self, pods):
        for pod in pods:
            leader = self.pods.get(leader_of(pod))
            statuses = dig(pod, "status", "containerStatuses", default=[])
            has_failed = _is_deleted(pod) or any(each["restartCount"] for each in statuses)
            if has_failed and leader and not _is_deleted(leader) and self._leads(leader, pod):
                options = {"propagationPolicy": "Foreground"}
                self.api.delete(self.project.path("pods", leader_of(pod)), options)

    def _leads(self, leader, pod):
        """A worker that is left of an earlier leader restarts nothing."""
        workers = self.stateful_sets.get(leader_of(pod))
        return pod is leader or (
            workers and _owner(pod) == workers["metadata"]["uid"]
            and _owner(workers) == leader["metadata"]["uid"]
        )  # fmt: skip

    def _report(self, lws, leaders):
        def is_whole(leader):
            workers = self.stateful_sets.get(leader["metadata"]["name"])
            ready = dig(workers, "status", "readyReplicas", default=0)
            return is_ready(leader) and ready + 1 == (_group(lws, "size") or 1)

        status = {
            "observedGeneration": lws["metadata"]["generation"],
            "replicas": len(leaders),
            "updatedReplicas": len(leaders),
            "readyReplicas": sum(map(is_whole, leaders)),
        }
        if status != lws.get("status"):
            path = self.project.path("leaderworkersets", lws["metadata"]["name"])
            self.api.patch(f"{path}/status", {"status": status})


def _group(lws, field):
    return dig(lws, "spec", "leaderWorkerTemplate", field)


def _is_deleted(pod):
    return "deletionTimestamp" in pod["metadata"]


def _owner(live):
    return next((each["uid"] for each in live["metadata"].get("ownerReferences", [])), None)


def _owned(name, lws, owner):
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        **{field: owner["metadata"][field] for field in ("name", "uid")},
        "controller": True,
        "blockOwnerDeletion": True,
    }
    return {"name": name, "labels": {NAME: lws["metadata"]["name"]}, "ownerReferences": [reference]}
