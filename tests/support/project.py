"""A user's repository and cluster. The controller and the commands run as real processes."""

import json
import subprocess
import sys
from contextlib import ExitStack
from functools import lru_cache

from reconciler.spec.reader import read_documents
from reconciler.spec.writer import dump_documents
from tests.support.origin import Origin, environment
from tests.support.waiting import eventually
from tests.support.witness import Pods, Recording, is_ready, occupies

API = "reconciler.dev/v1beta1"
STATUS = "reconciler/status"
GATEWAY = {"name": "web", "namespace": "default"}
# For a step that must fail: long enough for a busy cluster to say why.
SHORT_DEADLINE = "6s"
# For a rollout that must fail no request. A busy gateway gets it before and after a pod is deleted.
SAFE_DRAIN = "2s"

_GROUPS = {
    "deployments": "apis/apps/v1",
    "replicasets": "apis/apps/v1",
    "statefulsets": "apis/apps/v1",
    "daemonsets": "apis/apps/v1",
    "experimentruns": f"apis/{API}",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
    "httproutes": "apis/gateway.networking.k8s.io/v1",
    "endpointslices": "apis/discovery.k8s.io/v1",
    "inferencepools": "apis/inference.networking.k8s.io/v1",
    "leaderworkersets": "apis/leaderworkerset.x-k8s.io/v1",
    "jobs": "apis/batch/v1",
    "ingresses": "apis/networking.k8s.io/v1",
    "virtualservices": "apis/networking.istio.io/v1",
    "destinationrules": "apis/networking.istio.io/v1",
    "ingressroutes": "apis/traefik.io/v1alpha1",
    "traefikservices": "apis/traefik.io/v1alpha1",
    "servicerollouts": f"apis/{API}",
}


def policy(name="quick", **spec):
    spec = {"surge": 1, "drain": "0s", "onFailure": "none", **spec}
    return {"apiVersion": API, "kind": "RolloutPolicy", "metadata": {"name": name}, "spec": spec}


def pod_template(version, env=(), **container):
    container = {
        "name": "app",
        "image": f"sandbox.local/app:{version}",
        "env": [{"name": name, "value": value} for name, value in dict(env).items()],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
        **container,
    }
    return {"spec": {"containers": [container]}}


def widgets(project):
    group = f"{project.namespace}.example.test"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": group, "scope": "Cluster", "names": names, "versions": [version]}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{group}"},
        "spec": spec,
    }
    # Kustomize gives a namespace even to kinds that have none.
    return crd, project.object("Widget", "one", f"{group}/v1"), f"/apis/{group}/v1/widgets/one"


@lru_cache(maxsize=256)  # waiting reads the same status many times
def parse(text):
    return read_documents(text.encode(), "")[0].value


class Project(ExitStack):
    def __init__(self, sandbox, namespace, folder):
        super().__init__()
        self.sandbox, self.api, self.namespace = sandbox, sandbox.api, namespace
        self.folder, self.origin = folder, Origin(folder)
        self.host = f"{namespace}.test"
        self.route = {"gateway": GATEWAY, "hosts": [self.host]}
        self.git_flags = ["--repo", self.origin.url]
        self.wrapper = []  # a command that runs the program, such as `env`
        self.environment = environment() | {
            "MALLOC_ARENA_MAX": "1",  # as in the image
            "KUBECONFIG": str(sandbox.kubeconfig_for("reconciler")),
            "RECONCILER_CACHE": str(folder / "cache"),
            "RECONCILER_DASHBOARD": "off",
        }

    # Documents

    def object(self, kind, name, api_version="v1", **fields):
        metadata = {"name": name, "namespace": self.namespace, **fields.pop("metadata", {})}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def service(self, version, name="shop", env=(), **spec):
        defaults = {
            "replicas": 2,
            "policy": "quick",
            "ports": [{"name": "http", "port": 80, "targetPort": 8080}],
            "template": pod_template(version, env),
        }
        return self.object("Service", name, API, spec=defaults | spec)

    def files(self, **files):
        """Each keyword is a file: a document, a list of them, text, or None to delete it."""
        return {
            f"{name}.yaml": content
            if content is None or isinstance(content, str)
            else dump_documents(content if isinstance(content, list) else [content])
            for name, content in files.items()
        }

    def push(self, message="Change files", **files):
        return self.origin.push(self.files(**files), message)

    # Processes

    def _command(self, *arguments):
        return [*self.wrapper, sys.executable, "-m", "reconciler", *map(str, arguments)]

    def cli(self, *arguments, expect=0):
        done = subprocess.run(
            self._command(*arguments), env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def steer(self, command, *flags, name="shop"):
        return self.cli(command, f"{self.namespace}/{name}", *self.git_flags, *flags).stdout

    def once(self, *flags, expect=0):
        return self.cli("run", "--once", *self.git_flags, *flags, expect=expect)

    def start(self, *flags, inside=False):
        """The controller runs until the test ends, and must then have logged no traceback."""
        log = self.enter_context((self.folder / "loop.log").open("a"))
        command = self._command("run", "--interval", "400ms", *self.git_flags, *flags)
        command = self.sandbox.inside(command) if inside else command  # where it can reach pods
        process = subprocess.Popen(command, env=self.environment, stderr=log)
        self.callback(self.stop, process)
        return process

    def stop(self, process):
        process.terminate()
        process.wait(30)
        print(self.log)
        assert "Traceback" not in self.log

    @property
    def log(self):
        return (self.folder / "loop.log").read_text()

    def deploy(self, *flags, **files):
        """Pushes, starts the controller, and waits until `shop` is Healthy."""
        self.push(**files)
        self.loop = self.start(*flags)
        return self.reaches(phase="Healthy")

    # Git

    def _status_path(self, name, cluster):
        return f"{cluster}/{self.namespace}/{name}.yaml"

    def status(self, name="shop", cluster="default"):
        text = self.origin.show(STATUS, self._status_path(name, cluster))
        return parse(text) if text else {}

    def statuses(self, name="shop", cluster="default"):
        return list(map(parse, self.origin.versions(STATUS, self._status_path(name, cluster))))

    def reaches(self, name="shop", cluster="default", saying="", **fields):
        def check():
            status = self.status(name, cluster)
            assert {key: status.get(key) for key in fields} == fields, status
            assert status and saying in status["message"], status
            return status

        return eventually(check)

    # The cluster

    def path(self, plural, name=""):
        group = _GROUPS.get(plural, "api/v1")
        return f"/{group}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def get(self, plural, name="shop"):
        return self.api.get(self.path(plural, name))

    def names(self, plural):
        return sorted(each["metadata"]["name"] for each in self.api.list(self.path(plural)))

    def create(self, plural, manifest):
        if not self.api.get(f"/api/v1/namespaces/{self.namespace}"):
            self.api.create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        return self.api.create(self.path(plural), manifest)

    def lose_the_namespace(self):
        """Returns once the controller has made it again."""
        path = f"/api/v1/namespaces/{self.namespace}"
        lost = self.api.get(path)
        self.api.delete(path)
        eventually(
            lambda: (self.api.get(path) or lost)["metadata"]["uid"] != lost["metadata"]["uid"]
        )

    def pods(self):
        return list(filter(occupies, self.api.list(self.path("pods"))))

    def pod_ids(self):
        return {pod["metadata"]["uid"] for pod in self.pods()}

    def ready(self):
        """The image tag of each ready pod, in order."""
        images = (pod["spec"]["containers"][0]["image"] for pod in filter(is_ready, self.pods()))
        return sorted(image.rpartition(":")[2] for image in images)

    def watch_pods(self):
        return Pods(self.api, self.path("pods"))

    def record(self, plural):
        return Recording(self.api, self.path(plural))

    def writes(self):
        """Each write of the controller in this namespace so far."""
        *lines, _unfinished = self.sandbox.audit_log.read_text().split("\n")
        entries = (json.loads(line) for line in lines if self.namespace in line)
        return [
            (entry["verb"], entry["requestURI"])
            for entry in entries
            if entry["user"]["username"] == "reconciler" and self.namespace in entry["requestURI"]
        ]
