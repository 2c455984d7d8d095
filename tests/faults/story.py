"""What each run lives through: v2 rolls out in stages, then v3 fails one and is rolled back."""

import re
from dataclasses import dataclass

from tests.faults import promises
from tests.faults.killer import COUNTED_PATHS, Killer
from tests.support.documents import valid
from tests.support.origin import git
from tests.support.project import SAFE_DRAIN, pod_template, policy
from tests.support.waiting import eventually
from tests.support.witness import Requests

REPLICAS, SURGE = 2, 1
STAGES = {"v2": [0, 1, 2, 3], "v3": [0, 1, 2]}
RAN = ["hook-v2", "hook-v3", "job"]

_NOTE = "import sys; print(sys.argv[2], file=open(sys.argv[1], 'a'))"
_KINDS = (
    *("servicerollouts", "deployments", "replicasets", "services", "httproutes"),
    *("configmaps", "jobs"),
)
_BY_CHANCE = {  # what the server, the clock or the project's own names decide
    *("uid", "resourceVersion", "generation", "observedGeneration", "managedFields"),
    *("clusterIP", "clusterIPs", "entry", "fingerprint", "reconciler.dev/job"),
}
_PATTERNS = {
    r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b1\d{9}\.\d+": "TIME",
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "UID",
    r"(?<=-v3-)[0-9a-f]{7}\b": "PROPOSAL",
}


@dataclass
class Run:
    """All that was seen, with names and times that are alike in every run."""

    writes: list
    fired: list
    moments: list
    answers: dict
    end: dict

    def broken_promises(self, undisturbed):
        return [
            *promises.budget(self.moments, REPLICAS + SURGE),
            *promises.capacity(self.moments, REPLICAS),
            *promises.weights(self.moments, REPLICAS),
            *promises.requests(self.answers, {"200 v1", "200 v2", "200 v3"}),
            *promises.record(self.end["statuses"], STAGES),
            *([] if self.end["ran"] == RAN else [f"once: what ran is {self.end['ran']}"]),
            *promises.same_end(self.end, undisturbed.end),
        ]


class Story:
    def __init__(self, project):
        self._project, self._ran = project, project.folder / "ran"
        self._names = {str(project.folder): "FOLDER", project.namespace: "NAMESPACE"}

    def run(self, points):
        project = self._project
        project.api.create("/api/v1/namespaces", {"metadata": {"name": project.namespace}})
        killer = Killer(project, self._plain)
        self._release("v1")
        killer.start()
        self._names[project.reaches(phase="Healthy")["owner"]] = "OWNER"

        pods, routes = project.watch_pods(), project.record("httproutes")
        with Requests(project.sandbox.gateway, project.host) as requests:
            killer.aim(points)
            commit = self._release("v2")
            killer.until(lambda: self._is(commit, "Healthy"))
            commit = self._release("v3", errors=1)
            killer.until(lambda: self._is(commit, "RolledBack", "the revert is proposed"))
            killer.finish(expect=1)
        # Kubernetes itself has these to clear away.
        eventually(lambda: "seed" not in project.names("jobs"))
        eventually(lambda: len(project.names("replicasets")) == len(project.names("deployments")))

        def seen_to_the_end():
            moments = list(promises.moments(pods, routes))
            last, weights = moments[-1]
            assert {pod["metadata"]["uid"] for pod in last} == project.pod_ids()
            assert weights == promises.weights_of(project.get("httproutes"))
            return moments

        moments = eventually(seen_to_the_end)
        return Run(killer.writes, killer.fired, moments, requests.answers, self._end())

    def _is(self, commit, phase, saying=""):
        status = self._project.status()
        return (status["commit"], status["phase"]) == (commit, phase) and saying in status[
            "message"
        ]

    def _release(self, version, errors=0):
        project = self._project
        hook = {"name": "migrate", "command": self._noting("hook-$(VERSION)")}
        service = project.service(
            version,
            replicas=REPLICAS,
            routes=[project.route],
            template=pod_template(version, envFrom=[{"configMapRef": {"name": "settings"}}]),
            hooks={"pre": [] if version == "v1" else [hook]},
        )
        stages = [
            {"traffic": 0, "replicas": 1, "pause": "1s"},
            {"traffic": 50, "analysis": [{"templateName": "errors"}]},
        ]
        files = project.files(
            shop=service,
            settings=project.object("ConfigMap", "settings", data={"VERSION": version}),
            policy=policy(surge=SURGE, drain=SAFE_DRAIN, onFailure="propose", stages=stages),
            analysis=self._analysis(errors),
            seed=[] if version == "v1" else self._job(),
        )
        (declared,) = valid(files).services.values()
        self._names[declared.service.revision] = version
        commit = project.origin.push(files)
        self._names |= dict.fromkeys((commit, commit[:10]), f"commit-of-{version}")
        return commit

    def _noting(self, word):
        return ["python", "-I", "-S", "-c", _NOTE, str(self._ran), word]

    def _analysis(self, errors):
        """Its verdict is settled beforehand, so that every run has the same."""
        asked = {"address": self._project.sandbox.prometheus, "query": f"vector({errors})"}
        metric = {"name": "errors", "interval": "1s", "count": 2, "provider": {"prometheus": asked}}
        spec = {"metrics": [metric | {"successCondition": "result[0] == 0"}]}
        return self._project.object("AnalysisTemplate", "errors", "argoproj.io/v1alpha1", spec=spec)

    def _job(self):
        container = {"name": "a", "image": "python:3.13-alpine", "command": self._noting("job")}
        pod = {"restartPolicy": "Never", "containers": [container]}
        spec = {"ttlSecondsAfterFinished": 0, "template": {"spec": pod}}
        return self._project.object("Job", "seed", "batch/v1", spec=spec)

    def _end(self):
        project = self._project
        counts = {
            branch: git(
                project.origin.path, "rev-list", "--count", tip, "--", COUNTED_PATHS
            ).strip()
            for branch, tip in project.origin.refs().items()
        }
        end = {
            "objects": {kind: project.api.list(project.path(kind)) for kind in _KINDS},
            "ready": project.ready(),
            "statuses": project.statuses(),
            "commits": counts,
            "ran": sorted(self._ran.read_text().split()),
        }
        return self._plain_value(end)

    def _plain_value(self, value):
        if isinstance(value, dict):
            kept = {name: each for name, each in value.items() if name not in _BY_CHANCE}
            return {self._plain(name): self._plain_value(each) for name, each in kept.items()}
        if isinstance(value, list):
            return list(map(self._plain_value, value))
        return self._plain(str(value)) if isinstance(value, str | float) else value

    def _plain(self, text):
        for name, plain in list(self._names.items()):
            text = text.replace(name, plain)
        for pattern, plain in _PATTERNS.items():
            text = re.sub(pattern, plain, text)
        return text
