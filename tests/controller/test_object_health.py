"""The health of plain objects, under Kubernetes' own controllers."""

from itertools import groupby

from tests.support.commands import reconciler
from tests.support.project import STATUS, parse, pod_template, widgets
from tests.support.waiting import eventually

DISK = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def workload(project, kind, name, version, deadline="10m"):
    template = pod_template(version) | {"metadata": {"labels": {"app": name}}}
    template["spec"]["terminationGracePeriodSeconds"] = 1
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [name]}]}
    metadata = {"annotations": {"reconciler.dev/progress-deadline": deadline}}
    spec = {"selector": selector, "template": template}
    return project.object(kind, name, "apps/v1", metadata=metadata, spec=spec)


def command(project, *arguments, code=0):
    return reconciler(*arguments, *project.git_flags, "--cache", project.folder / "own", code=code)


def objects(project):
    found = command(project, "status", "-o", "json").json
    return {each["name"]: each for each in found["objects"]}


def test_a_bad_image_is_seen_explained_and_taken_back(project):
    def wait(name, commit, expect=0):
        flags = ("--commit", commit, "--interval", "300ms", "--timeout", "3m")
        return command(project, "wait", f"{project.namespace}/{name}", *flags, code=expect).out

    def release(version, deadline):
        db = workload(project, "StatefulSet", "db", version, deadline)
        return project.push(db=db, agent=workload(project, "DaemonSet", "agent", version, deadline))

    crd, widget, widget_path = widgets(project)
    crd_name = crd["metadata"]["name"]
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    project.callback(project.api.delete, f"{crds}/{crd_name}")
    crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    secret = project.object("Secret", "login", stringData={"password": "correct-horse-battery"})
    others = [crd, secret, project.object("ConfigMap", "settings")]
    others.append(
        project.object("PersistentVolumeClaim", "disk", spec=DISK | {"storageClassName": ""})
    )
    project.push(others=others, widget=widget, web=workload(project, "Deployment", "web", "v1"))
    first = release("v1", "10m")

    project.once()  # which waits for the workloads, and not for the claim
    found = {name: each["phase"] for name, each in objects(project).items()}
    healthy = dict.fromkeys(("db", "agent", "web", crd_name), "Healthy")
    assert found == healthy | {"disk": "Progressing"}
    assert "its pods are ready" in wait("db", first)

    bad = release("missing", "12s")
    project.api.delete(project.path("deployments", "web"))
    project.once(expect=1)
    for name in ("db", "agent"):
        assert "Image" in objects(project)[name]["message"]
    assert wait("db", bad, expect=1).startswith("Failed")
    refusal = project.cli("abort", f"{project.namespace}/db", "--now", *project.git_flags, expect=2)
    assert "applied as it is" in refusal.stderr

    # A restart changes no phase, and a commit that leaves them alone does not fail for them.
    project.start()
    assert wait("web", project.push(note=project.object("ConfigMap", "note")))
    stalled = {"type": "Stalled", "status": "True", "message": "no login as\ncorrect-horse-battery"}
    project.api.patch(f"{widget_path}/status", {"status": {"conditions": [stalled]}})
    revert = release("v1", "10m")
    eventually(lambda: "db-0 is stuck on an earlier revision" in objects(project)["db"]["message"])
    project.api.delete(project.path("pods", "db-0"))
    assert wait("db", revert).startswith("Healthy")
    eventually(lambda: objects(project)["one"]["phase"] == "Failed")
    assert objects(project)["one"]["message"] == "no login as *****"

    path = f"default/{project.namespace}/objects/Deployment.apps/web.yaml"
    phases = [parse(each)["phase"] for each in project.origin.versions(STATUS, path)]
    assert [phase for phase, _ in groupby(phases)] == ["Progressing", "Healthy"] * 2
    project.push(widget=None, web=None)
    eventually(lambda: objects(project).keys() == {"db", "agent", "disk", crd_name})
