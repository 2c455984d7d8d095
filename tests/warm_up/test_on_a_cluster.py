"""A server that is slower to load than the deadline, and that answers `cold` until it is warmed."""

from contextlib import suppress

from reconciler.spec.start_time import WARM_UP
from tests.support.cluster_ips import cluster_address, forwarded
from tests.support.experiments import experiment, variant
from tests.support.project import policy
from tests.support.proxied import RESTRICTED, get, search_path
from tests.support.waiting import eventually

SERVER = """
import sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    state = "cold"

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{Handler.state} {sys.argv[1]}".encode())

    def do_POST(self):
        if self.path != "/warm":
            return self.send_error(404)
        time.sleep(1.5)
        Handler.state = "warm"
        self.do_GET()

time.sleep(float(sys.argv[2]))
ThreadingHTTPServer(("", 8080), Handler).serve_forever()
"""
DEADLINE = 8


def service(project, version, loads=0, **request):
    probe = {"httpGet": {"path": "/", "port": 8080}, "periodSeconds": 1}
    container = {
        "name": "app",
        "image": "python:3.13-slim",
        "command": ["python", "-c", SERVER, version, str(loads)],
        "startupProbe": probe | {"failureThreshold": 60},
        "securityContext": RESTRICTED,
    }
    return project.service(
        version,
        replicas=1,
        proxy=True,
        warmUp={"requests": [{"method": "POST", "path": "/warm", **request}]},
        template={"spec": {"containers": [container]}},
    )


def test_no_caller_meets_a_cold_pod_and_only_a_failing_warm_up_misses_the_deadline(
    project, sandbox, subtests
):
    search_path()
    enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
    metadata = {"name": project.namespace, "labels": enforced}
    project.api.create("/api/v1/namespaces", {"metadata": metadata})
    rules = policy(drain="1s", progressDeadline=f"{DEADLINE}s")
    project.push(shop=service(project, "v1"), policy=rules)
    controller = project.start()
    project.reaches(phase="Healthy")
    target = cluster_address(project.api, project.namespace, "shop", 80)
    port = int(project.enter_context(forwarded(sandbox, target)).rpartition(":")[2])

    def first_answer_but(*known):
        def ask():
            with suppress(OSError):
                code, answer = get(port, "/")
                return code == 200 and answer not in known and answer

        return eventually(ask)

    with subtests.test("a slow start"):
        assert first_answer_but() == "warm v1"
        slow = service(project, "v2", loads=DEADLINE + 6)
        spec = {"duration": "1s", "progressDeadlineSeconds": DEADLINE, "scaleDownDelaySeconds": 0}
        templates = [variant("a", slow["spec"]["template"])]
        trial = experiment("slow", project.namespace, templates=templates, **spec)
        commit = project.push(shop=slow, trial=trial)
        assert first_answer_but("warm v1") == "warm v2"
        project.reaches(commit=commit, phase="Healthy")
        assert "container app is starting, and its probes allow 1m" in project.log
        project.reaches("experiments/slow", phase="Successful")

    with subtests.test("a warm-up that fails"):
        commit = project.push(shop=service(project, "v3", path="/wrong", timeout="2s"))
        cause = f"the warm-up has not succeeded in 2s: see the log of {WARM_UP}"
        project.reaches(commit=commit, phase="RolledBack", saying=cause)
        assert first_answer_but() == "warm v2"

    with subtests.test("a replacement while the controller is down"):
        project.stop(controller)
        eventually(lambda: len(project.pods()) == 1)
        (pod,) = project.pods()
        project.api.delete(project.path("pods", pod["metadata"]["name"]))
        eventually(lambda: pod["metadata"]["uid"] not in project.pod_ids())
        assert first_answer_but() == "warm v2"
