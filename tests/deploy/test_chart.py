"""The chart, installed by the real helm, and the real programs under its roles."""

import json
import re
import secrets
import subprocess
import sys
import tomllib
import urllib.request
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import pytest

from reconciler.core.activation import HOME
from reconciler.core.objects import dig
from reconciler.kube.membership import MANAGED_BY, MANAGER
from reconciler.sandbox.addresses import POD_NETWORK
from reconciler.sandbox.api import ApiError
from reconciler.spec.reader import read_documents
from tests.support.charts import helm_folder
from tests.support.project import SHORT_DEADLINE, pod_template, policy
from tests.support.receivers import receiver
from tests.support.waiting import eventually
from tests.support.witness import Requests

TOP = Path(__file__).parents[2]
CHART = TOP / "deploy/chart"
REQUIRED = {"image": "sandbox.local/reconciler:test", "repo": "https://git.test/team/deploy"}

# Each is (verb, group, resource), in a namespace where the controller works.
NOBODY_MAY = [
    ("create", "rbac.authorization.k8s.io", "rolebindings"),
    ("escalate", "rbac.authorization.k8s.io", "roles"),
    ("impersonate", "", "serviceaccounts"),
    ("create", "", "serviceaccounts/token"),
    ("create", "", "pods"),
    ("create", "", "pods/exec"),
    ("deletecollection", "", "pods"),
    ("delete", "", "persistentvolumeclaims"),
    ("deletecollection", "apps", "deployments"),
    ("patch", "gateway.networking.k8s.io", "gateways"),
    ("create", "coordination.k8s.io", "leases"),
    ("patch", "", "namespaces"),
    ("delete", "", "namespaces"),
    ("get", "", "nodes"),
    ("patch", "apiextensions.k8s.io", "customresourcedefinitions"),
]


def helm(folder, *arguments, values=None, expect=0):
    given = [] if values is None else ["--values", "-"]
    done = subprocess.run(
        [helm_folder() / "helm", *arguments, *given],
        input=json.dumps(values),
        env={"HOME": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stderr if expect else done.stdout


def test_the_chart_has_the_loops_own_crds_and_version():
    def crds(folder):
        return {path.name: path.read_text() for path in folder.glob("*crd.yaml")}

    assert crds(CHART / "crds") == crds(TOP / "reconciler/api/crds") != {}
    chart = read_documents((CHART / "Chart.yaml").read_bytes(), "")[0].value
    version = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]["version"]
    assert (chart["version"], chart["appVersion"]) == (version, version)


@pytest.mark.program
def test_shards_and_namespaces(tmp_path):
    values = REQUIRED | {"shards": 3, "namespaces": ["a", "b"], "branch": 'no: "x'}
    printed = helm(tmp_path, "template", "prod", CHART, values=values)
    objects = [each.value for each in read_documents(printed.encode(), "")]
    assert not [each for each in objects if each["kind"].startswith("Cluster")]
    roles = [each for each in objects if each["kind"] == "Role"]
    assert {role["metadata"]["namespace"] for role in roles} == {"a", "b", "default"}
    assert "*" not in json.dumps(roles)
    loops = [x["spec"] for x in objects if x["kind"] == "Deployment"][1:]
    for number, loop in zip((1, 2, 3), loops, strict=True):
        arguments = loop["template"]["spec"]["containers"][0]["args"]
        assert {f"--shard={number}/3", "--namespace=b", '--branch=no: "x'} <= set(arguments)
        assert loop["replicas"] == 2
    assert len({json.dumps(loop["selector"]) for loop in loops}) == 3


@pytest.mark.program
def test_helms_logins_are_mounted_where_it_is_told_to_look(tmp_path):
    keys = ["helm-repositories", "registry-config"]
    values = REQUIRED | {"secret": {"name": "git", "keys": keys}}
    printed = helm(tmp_path, "template", "prod", CHART, "-s=templates/loop.yaml", values=values)
    objects = [each.value for each in read_documents(printed.encode(), "")]
    (pod,) = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment")
    told = {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}
    assert [each["path"] for each in pod["volumes"][-1]["secret"]["items"]] == keys
    assert told["HELM_REPOSITORY_CONFIG"] == "/etc/reconciler/helm-repositories"
    assert told["HELM_REGISTRY_CONFIG"] == "/etc/reconciler/registry-config"


@pytest.mark.program
def test_only_the_controller_gets_the_keys_for_sops(tmp_path):
    values = REQUIRED | {"sops": {"secretName": "keys"}, "controllerLabels": {"identity": "true"}}
    printed = helm(tmp_path, "template", "prod", CHART, values=values)
    objects = [each.value for each in read_documents(printed.encode(), "")]
    activator, loop = (x["spec"] for x in objects if x["kind"] == "Deployment")
    assert "sops" not in json.dumps(activator)
    labels = loop["template"]["metadata"]["labels"]
    assert labels == loop["selector"]["matchLabels"] | {"identity": "true"}
    pod = loop["template"]["spec"]
    (container,) = pod["containers"]
    assert {"name": "SOPS_AGE_KEY_FILE", "value": "/etc/sops/age.agekey"} in container["env"]
    assert {"name": "sops", "mountPath": "/etc/sops", "readOnly": True} in container["volumeMounts"]
    assert [x["secret"]["secretName"] for x in pod["volumes"] if x["name"] == "sops"] == ["keys"]


@pytest.mark.program
def test_the_activators_traffic_can_be_narrowed_to_the_routers(tmp_path):
    routers = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "edge"}}}]
    values = REQUIRED | {"activator": {"trafficFrom": routers}}
    printed = helm(tmp_path, "template", "prod", CHART, values=values)
    objects = [each.value for each in read_documents(printed.encode(), "")]
    (rules,) = (each["spec"]["ingress"] for each in objects if each["kind"] == "NetworkPolicy")
    assert rules[-1]["from"] == routers


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": ""}, "set `image`"),
        ({"repo": "https://me:hunter2@git.test/a"}, "`repo` holds a password"),
        ({"statusRepo": "https://me:hunter2@git.test/a"}, "`statusRepo` holds a password"),
        ({"namespace": ["a"]}, "'namespace' not allowed"),
        ({"secret": {"name": "git", "keys": ["token"]}}, "`secret.keys` takes allowed-signers"),
    ],
)
@pytest.mark.program
def test_bad_values_are_refused(tmp_path, values, cause):
    assert cause in helm(tmp_path, "template", "prod", CHART, values=REQUIRED | values, expect=1)


class Release:
    """Its pods are never scheduled. `run` does on this machine what a kubelet would."""

    def __init__(self, project):
        self.project, self.api = project, project.api
        self.name, self.namespace = project.namespace, f"{project.namespace}-system"
        self.secret = project.folder / "secret"
        self.secret.mkdir()
        self.processes = {}

    @contextmanager
    def installed(self, **values):
        level = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": self.namespace, "labels": level}
        self.api.create("/api/v1/namespaces", {"metadata": metadata})
        values = REQUIRED | {"repo": self.project.origin.url, "interval": "400ms", **values}
        values |= {"nodeSelector": {"sandbox.local/node": "none"}}
        values |= {"secret": {"name": "git", "keys": [x.name for x in self.secret.iterdir()]}}
        where = ["--namespace", self.namespace, "--kubeconfig", self.project.sandbox.kubeconfig]
        helm(self.project.folder, "install", self.name, CHART, *where, values=values)
        try:
            yield
        finally:
            helm(self.project.folder, "uninstall", self.name, *where)

    def pods(self, component):
        selector = f"labelSelector=app.kubernetes.io/component={component}"
        return self.api.list(f"/api/v1/namespaces/{self.namespace}/pods?{selector}")

    def user(self, component):
        return f"system:serviceaccount:{self.namespace}:{self.name}-{component}"

    def may(self, component, namespace, verb, group, resource):
        plural, _, part = resource.partition("/")
        wish = {"verb": verb, "group": group, "resource": plural, "subresource": part}
        spec = {"user": self.user(component), "resourceAttributes": wish | {"namespace": namespace}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.api.create(path, {"spec": spec})["status"]["allowed"]

    def run(self, component, address, *, inside=False):
        whole = eventually(lambda: self.pods(component))[0]
        pod = whole["spec"]
        (container,) = pod["containers"]
        fields = {"status.podIP": address, "spec.nodeName": "node-1"}
        fields["metadata.name"] = whole["metadata"]["name"]
        variables = {
            each["name"]: fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            for each in container["env"]
            if "valueFrom" in each
        }
        account = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{pod['serviceAccountName']}"
        token = self.api.create(f"{account}/token", {"spec": {}})["status"]["token"]
        config = json.loads(self.project.sandbox.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token}
        kubeconfig = self.project.folder / f"{component}.kubeconfig"
        kubeconfig.write_text(json.dumps(config))

        mounts = {each["name"]: each["mountPath"] for each in container.get("volumeMounts", [])}
        command = [sys.executable, "-m", "reconciler"] + [
            re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], each).replace(
                mounts.get("secret", "\0"), str(self.secret)
            )
            for each in container["args"]
        ]
        process = subprocess.Popen(
            self.project.sandbox.inside(command) if inside else command,
            env=self.project.environment | variables | {"KUBECONFIG": str(kubeconfig)},
            stderr=self.project.enter_context((self.project.folder / "loop.log").open("a")),
        )
        self.project.callback(process.wait)
        self.project.callback(process.kill)
        self.project.callback(lambda: print(self.project.log))
        self.processes[component] = process
        return container

    def refused_writes(self):
        *lines, _unfinished = self.project.sandbox.audit_log.read_text().split("\n")
        entries = [json.loads(line) for line in lines if self.user("") in line]
        ours = [x for x in entries if x["user"]["username"].startswith(self.user(""))]
        assert ours
        return [x["requestURI"] for x in ours if dig(x, "responseStatus", "code") == 403]


def roll_out_and_back(project, **others):
    def release(answer, env=(), **rules):
        template = pod_template("v1", env, envFrom=[{"configMapRef": {"name": "settings"}}])
        hooks = {"pre": [{"name": "migrate", "command": ["python", "-c", ""]}]}
        shop = project.service(
            "", replicas=1, template=template, hooks=hooks, routes=[project.route]
        )
        settings = project.object("ConfigMap", "settings", data={"ANSWER": answer})
        token = project.object("Secret", "token", stringData={"token": answer})
        return project.push(shop=[shop, settings, token], policy=policy(**rules), **others)

    project.reaches(commit=release("one"), phase="Healthy")
    stable = project.reaches(commit=release("two"), phase="Healthy")["revision"]
    commit = release("two", {"NEVER_READY": "1"}, progressDeadline=SHORT_DEADLINE)
    project.reaches(commit=commit, phase="RolledBack", stableRevision=stable)
    eventually(
        lambda: "RolledBack" in [x["reason"] for x in project.api.list(project.path("events"))]
    )


def check_limits(release, *, confined):
    assert (len(release.pods("loop")), len(release.pods("activator"))) == (2, 2)
    with pytest.raises(ApiError, match="violates PodSecurity"):  # so those four have passed it
        pod = {"metadata": {"name": "plain"}, **pod_template("v1")}
        release.api.create(f"/api/v1/namespaces/{release.namespace}/pods?dryRun=All", pod)

    here = release.project.namespace
    for component in ("loop", "activator"):
        assert [each for each in NOBODY_MAY if release.may(component, here, *each)] == []
    for namespace, verb in product((here, release.namespace), ("get", "create")):
        assert not release.may("activator", namespace, verb, "", "secrets")
    assert not release.may("activator", here, "patch", "apps", "deployments")
    for in_place in (("delete", "", "pods"), ("create", "apps", "daemonsets")):
        assert release.may("loop", here, *in_place)
        assert not release.may("activator", here, *in_place)
    assert release.may("activator", "", "watch", "", "pods") != confined
    for namespace in ("kube-system", release.namespace):
        assert release.may("loop", namespace, "get", "", "secrets") != confined
    assert release.refused_writes() == []
    assert all(json.loads(line)["level"] for line in release.project.log.split("\n")[:-1])
    assert "Traceback" not in release.project.log


def test_the_loop_works_under_its_cluster_role(project, gateway):
    release, hook = Release(project), project.enter_context(receiver())
    (release.secret / "notify-url").write_text(hook.url)
    (release.secret / "webhook-secret").write_text("hunter2")
    rule = {"apiGroups": [""], "resources": ["serviceaccounts"]}
    rule["verbs"] = ["get", "list", "watch", "create", "patch", "delete"]
    project.enter_context(release.installed(extraRules=[rule]))
    address = f"127.1.{secrets.randbelow(256)}.{1 + secrets.randbelow(254)}"
    container = release.run("loop", address)

    roll_out_and_back(project, account=project.object("ServiceAccount", "shop"))
    assert project.get("serviceaccounts")
    eventually(
        lambda: "Promoted" in [x["reason"] for r in hook.requests for x in r.body["notices"]]
    )
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    for probe in (container[name]["httpGet"] for name in ("readinessProbe", "livenessProbe")):
        url = f"http://{address}:{ports[probe['port']]}{probe['path']}"
        with urllib.request.urlopen(url, timeout=60) as response:
            assert response.status == 200
    check_limits(release, confined=False)

    project.push(quota=project.object("ResourceQuota", "more", spec={}))
    eventually(lambda: "resourcequotas is forbidden" in project.log)
    assert not project.names("resourcequotas")


def test_the_loop_and_the_activator_work_under_roles_in_one_namespace(project, gateway):
    project.api.create("/api/v1/namespaces", {"metadata": {"name": project.namespace}})
    release = Release(project)
    (release.secret / "git-token").write_text("unused")
    project.enter_context(release.installed(namespaces=[project.namespace]))
    for component in ("loop", "activator"):
        release.run(component, str(POD_NETWORK[-2 - secrets.randbelow(30_000)]), inside=True)

    host = f"idle.{project.host}"
    scaling = {"max": 1, "window": "6s", "zeroGrace": "2s"}
    idle = project.service("v2", "idle", routes=[project.route | {"hosts": [host]}])
    idle["spec"] = {k: v for k, v in idle["spec"].items() if k != "replicas"}
    idle["spec"]["autoscaling"] = scaling
    roll_out_and_back(project, idle=idle)
    eventually(lambda: project.get("servicerollouts", "idle")["spec"]["replicas"] == 0)
    eventually(lambda: "v2" not in project.ready())
    assert project.get("services", "idle")["metadata"]["annotations"][HOME] == release.namespace
    # AWS's and GKE's load balancers take only an endpoint that names its pod and its node.
    slices = f"/apis/discovery.k8s.io/v1/namespaces/{project.namespace}/endpointslices"
    ours = project.api.list(f"{slices}?labelSelector={MANAGED_BY}={MANAGER}")
    (endpoint,) = ours[0]["endpoints"]
    name = release.pods("activator")[0]["metadata"]["name"]
    assert endpoint["targetRef"] == {"kind": "Pod", "namespace": release.namespace, "name": name}
    assert endpoint["nodeName"] == "node-1"
    assert Requests(gateway, host).ask() == "200 v2"

    eventually(lambda: project.get("servicerollouts", "idle")["spec"]["replicas"] == 0)
    eventually(lambda: "v2" not in project.ready())
    release.processes["loop"].kill()
    assert Requests(gateway, host).ask() == "200 v2"
    assert project.get("servicerollouts", "idle")["spec"]["replicas"] == 1
    assert "forbidden" not in project.log
    check_limits(release, confined=True)
