"""The plain Kubernetes objects of a repository."""

import time

import pytest

from tests.support.project import pod_template, policy, widgets
from tests.support.waiting import eventually


def test_objects_are_applied_in_order_and_pruned_only_if_ours_and_safe(project):
    crd, widget, widget_path = widgets(project)
    crd_path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd['metadata']['name']}"
    project.callback(project.api.delete, crd_path)
    metadata = {"name": project.namespace, "labels": {"team": "red"}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    disk = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}

    def claim(name, **annotations):
        metadata = {"annotations": annotations}
        return project.object("PersistentVolumeClaim", name, spec=disk, metadata=metadata)

    doomed = [widget, project.object("ConfigMap", "gone"), claim("kept")]
    doomed += [claim("asked", **{"reconciler.dev/prune": "true"}), crd, namespace]
    project.push(doomed=doomed, stays=project.object("ConfigMap", "stays"))
    project.once()
    assert project.api.get(widget_path)
    namespace_path = f"/api/v1/namespaces/{project.namespace}"
    assert project.api.get(namespace_path)["metadata"]["labels"]["team"] == "red"
    project.create("configmaps", project.object("ConfigMap", "theirs"))

    project.push(doomed=None)
    project.once()
    assert project.names("configmaps") == ["kube-root-ca.crt", "stays", "theirs"]
    assert project.api.get(widget_path) is None
    eventually(lambda: project.names("persistentvolumeclaims") == ["kept"])
    assert project.api.get(crd_path)
    assert "deletionTimestamp" not in project.api.get(namespace_path)["metadata"]


def test_a_refused_object_is_reported_in_git_and_its_fix_waits_for_no_retry(project):
    def problems():
        return project.cli("status", *project.git_flags).stderr

    misspelt = project.object("ServiceAccount", "robot", secerts=[{"name": "a"}])
    project.deploy(shop=project.service("v1", replicas=0), robot=misspelt, policy=policy())
    eventually(lambda: 'unknown field "secerts"' in problems())
    project.push(robot=project.object("ServiceAccount", "robot"))
    eventually(lambda: project.get("serviceaccounts", "robot") and not problems())
    project.api.delete(project.path("serviceaccounts", "robot"))
    eventually(lambda: project.get("serviceaccounts", "robot"))


@pytest.mark.alone  # every loop lists every kind when it starts
def test_a_kind_that_cannot_be_listed_stops_no_service(project):
    crd, widget, widget_path = widgets(project)
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    path = f"{crds}/{crd['metadata']['name']}"
    project.callback(project.api.delete, path)
    project.callback(project.api.patch, path, {"spec": {"conversion": None}})
    (v1,) = crd["spec"]["versions"]
    crd["spec"]["versions"].append(v1 | {"name": "v2", "storage": False})
    widget["apiVersion"] = widget["apiVersion"].replace("/v1", "/v2")
    project.deploy(shop=project.service("v1"), widgets=[crd, widget], policy=policy())
    eventually(lambda: project.api.get(widget_path))

    # To be read as v2, its objects now need a conversion webhook, which is not there.
    service = {"namespace": project.namespace, "name": "missing"}
    webhook = {"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]}
    project.api.patch(path, {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})

    def watch_breaks():
        project.api.patch(widget_path, {"touched": time.time()})
        return "a watch broke" in project.log

    eventually(watch_breaks)
    project.reaches(commit=project.push(shop=project.service("v2")), phase="Healthy")
    project.stop(project.loop)
    project.start()
    project.reaches(commit=project.push(shop=project.service("v3")), phase="Healthy")


def test_plain_pods_and_endpoints_are_objects_like_any_other(project):
    endpoints = {"addressType": "IPv4", "endpoints": [{"addresses": ["10.244.200.1"]}]}
    project.push(
        objects=[
            project.object("Pod", "debug", spec=pod_template("v1")["spec"]),
            project.object("EndpointSlice", "database", "discovery.k8s.io/v1", **endpoints),
        ]
    )
    project.once()
    writes = project.writes()
    project.once()
    assert (project.writes(), project.names("pods")) == (writes, ["debug"])


def test_an_autoscalers_size_is_not_drift(project):
    template = pod_template("v1") | {"metadata": {"labels": {"app": "plain"}}}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "plain"}}, "template": template}
    project.push(plain=project.object("Deployment", "plain", "apps/v1", spec=spec))
    project.once()
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "plain"}
    limits = {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 9}
    autoscaler = project.object("HorizontalPodAutoscaler", "plain", "autoscaling/v2", spec=limits)
    project.create("horizontalpodautoscalers", autoscaler)
    project.api.patch(project.path("deployments", "plain/scale"), {"spec": {"replicas": 3}})

    writes = project.writes()
    project.once()
    assert project.writes() == writes
    assert project.get("deployments", "plain")["spec"]["replicas"] == 3
    assert "as Git says" in project.cli("diff", *project.git_flags).stdout
