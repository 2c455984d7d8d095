"""A database and a node agent, as their users write them."""

from tests.support import foreign
from tests.support.nodes import on_nodes_of
from tests.support.project import API, pod_template

CLAIM = {
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}


def stateful_set(project, version, replicas=3, env=(), **spec):
    mounts = [{"name": "data", "mountPath": "/data"}]
    template = pod_template(version, env, volumeMounts=mounts)
    made = foreign.workload(project, template, replicas, "db", "StatefulSet")
    made["spec"] |= {"serviceName": "db-peers", "volumeClaimTemplates": [CLAIM], **spec}
    return made


def daemon_set(project, version, env=()):
    template = pod_template(version, env)
    template["spec"] |= on_nodes_of(project.namespace)
    made = foreign.workload(project, template, 0, "agent", "DaemonSet")
    del made["spec"]["replicas"]
    return made


def service_for(project, workload, **spec):
    reference = {"kind": workload["kind"], "name": workload["metadata"]["name"]}
    spec = {"workloadRef": reference, "policy": "quick", **spec}
    return project.object("Service", "shop", API, spec=spec)


def version_of(pod):
    return pod["spec"]["containers"][0]["image"].rpartition(":")[2]
