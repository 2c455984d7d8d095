"""Reads a workload that someone else made."""

import copy
import math

from reconciler.core import labels
from reconciler.core.objects import Manifest, dig
from reconciler.render.groups import with_pods
from reconciler.render.revision import Revision, add_drain, revision_in, selector
from reconciler.spec.resolved import Service
from reconciler.workloads import WORKLOADS, has_finished, template_of

ARGO_HASH = "rollouts-pod-template-hash"
_HASH = "pod-template-hash"


def template_labels(workload: Manifest) -> dict[str, str]:
    """Those that its pods which take requests are born with."""
    kind = WORKLOADS[workload["kind"]]
    written = dig(template_of(workload), "metadata", "labels", default={})
    return {**written, **kind.added_labels(workload), **kind.leader_labels}


def own_selector(workload: Manifest) -> dict[str, str]:
    """Labels that each of its pods is born with."""
    chosen = dig(workload, "spec", "selector", "matchLabels")
    return chosen or WORKLOADS[workload["kind"]].added_labels(workload) or template_labels(workload)


def selects(service: Manifest, workload: Manifest) -> bool:
    wanted = dig(service, "spec", "selector", default={})
    return bool(wanted) and wanted.items() <= template_labels(workload).items()


def is_active(pod: Manifest) -> bool:
    return not (has_finished(pod) or "deletionTimestamp" in pod["metadata"])


def as_our_revision(workload: Manifest, service: Service, revision: str) -> Revision:
    """For copies of it: a baseline, an experiment, or a stand-in if somebody deletes it."""
    found = revision_in(workload, ())
    pods = [_as_ours(each, service, revision) for each in found.pod_templates.values()]
    return with_pods(found, *pods) if found.group else Revision(pods[0])


def _as_ours(template: Manifest, service: Service, revision: str) -> Manifest:
    template = copy.deepcopy(template)
    metadata = template.setdefault("metadata", {})
    theirs = (_HASH, ARGO_HASH, labels.COMPARISON, labels.SERVING)
    kept = {k: v for k, v in dig(metadata, "labels", default={}).items() if k not in theirs}
    metadata["labels"] = kept | selector(service, revision)
    metadata.pop("creationTimestamp", None)
    add_drain(template["spec"], math.ceil(service.policy.lingers_for))
    return template
