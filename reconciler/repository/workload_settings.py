"""What a Deployment says beside its pod template. It holds where nothing of ours says otherwise."""

from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest, dig
from reconciler.declarations.entry import Entry
from reconciler.spec.policy import Policy
from reconciler.spec.scalars import Amount
from reconciler.spec.schema import fault
from reconciler.workloads import READABLE

_MAX_SECONDS = 366 * 86400


def paced_as(workload: Entry, policy: Policy, said: set[str]) -> Policy:
    """`said` are the fields that the service or its policy chose."""
    changes: Manifest = {}
    if not ("strategy" in said or policy.stages):  # stages need two revisions at once
        if dig(workload.document.value, "spec", "strategy", "type") == "Recreate":
            changes["strategy"] = "recreate"
        elif _has_no_room(workload):
            changes["strategy"] = "resourceUtil"
    # Kubernetes only reports a missed deadline, and we roll back. So a shorter one is not taken.
    deadline = seconds(workload, "progressDeadlineSeconds")
    if "progressDeadline" not in said and deadline > policy.progress_deadline:
        changes["progress_deadline"] = float(deadline)
    return policy.model_copy(update=changes) if changes else policy


def seconds(workload: Entry, field: str) -> int:
    text = str(dig(workload.document.value, "spec", field, default=0))
    if not (text.isascii() and text.isdigit() and len(text) < 11):
        raise Invalid(fault(workload.document, ("spec", field), "must be a whole number"))
    return min(int(text), _MAX_SECONDS)


def _has_no_room(workload: Entry) -> bool:
    location = READABLE[workload.key.kind].surge_path
    try:
        return not Amount.parse(dig(workload.document.value, *location, default=1)).number
    except ValueError as error:
        raise Invalid(fault(workload.document, location, str(error))) from None
