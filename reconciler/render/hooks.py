"""A hook's Job, from the pod template of the revision that it runs for."""

import copy
import math
from itertools import product

from reconciler.core import labels
from reconciler.core.objects import Manifest
from reconciler.render.revision import Revision, selector
from reconciler.render.sidecar import without_proxy
from reconciler.render.warm_up import without_warm_up
from reconciler.spec.hooks import Hook
from reconciler.spec.resolved import Service, containers

_OF_A_SERVER = ("ports", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe", "args")


def hook_job(service: Service, revision: Revision, hook: Hook, name: str) -> Manifest:
    """It is suspended, so that it runs only once that has been recorded."""
    metadata = {"name": name, "namespace": service.namespace}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata | {"labels": service.labels | selector(service)},
        "spec": {
            "suspend": True,
            "backoffLimit": 0,
            "activeDeadlineSeconds": math.ceil(hook.timeout),
            "template": hook_template(_source(revision, hook), hook, name),
        },
    }


def _source(revision: Revision, hook: Hook) -> Manifest:
    """The first pod template that has the hook's container."""
    return next(
        template
        for template in (revision.template, *revision.pod_templates.values())
        if any(hook.container in (None, each["name"]) for each in template["spec"]["containers"])
    )


def hook_template(source: Manifest, hook: Hook, job: str) -> Manifest:
    template = copy.deepcopy(source | {"spec": without_warm_up(without_proxy(source["spec"]))})
    metadata, spec = template.setdefault("metadata", {}), template["spec"]
    kept = {k: v for k, v in metadata.get("labels", {}).items() if not k.startswith(labels.GROUP)}
    metadata["labels"] = kept | {labels.HOOK: job}
    # The other containers would never end. Sidecars among the init containers do.
    chosen = next(each for each in spec["containers"] if hook.container in (None, each["name"]))
    spec["containers"] = [_container(chosen, hook)]
    # A StatefulSet's claims belong to its own pods.
    volumes = {each["name"] for each in spec.get("volumes", [])}
    for container, field in product(containers(template), ("volumeMounts", "volumeDevices")):
        if field in container:
            container[field] = [each for each in container[field] if each["name"] in volumes]
    spec["restartPolicy"] = "Never"
    # Nothing opens this gate, so no Service gets the pod, whatever labels it selects.
    spec["readinessGates"] = [{"conditionType": labels.HOOK}]
    if hook.service_account_name:
        spec.pop("serviceAccount", None)
        spec["serviceAccountName"] = hook.service_account_name
    return template


def _container(source: Manifest, hook: Hook) -> Manifest:
    replaced = {each.get("name") for each in hook.env}
    overrides = {
        "command": list(hook.command),
        "args": list(hook.args) or None,
        "image": hook.image,
        "env": [*(x for x in source.get("env", []) if x["name"] not in replaced), *hook.env]
        or None,
        "resources": hook.resources,
    }
    kept = {field: value for field, value in source.items() if field not in _OF_A_SERVER}
    return kept | {field: value for field, value in overrides.items() if value is not None}
