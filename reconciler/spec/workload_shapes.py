"""The shapes of the fields around a workload's pod templates, which a service passes on."""

from reconciler.core.objects import Manifest
from reconciler.spec.pod_rules import Location
from reconciler.spec.pod_template import FIELDS, ShapeChecker, fields_of

_OF_BOTH = """selector:Selector! updateStrategy:UpdateStrategy revisionHistoryLimit:integer
    template minReadySeconds"""
# As in pod_template.py. A bare name is checked where it is read.
_FIELDS = FIELDS | fields_of(
    {
        "StatefulSet": "spec:StatefulSetSpec!",
        "StatefulSetSpec": f"""{_OF_BOTH} serviceName:text podManagementPolicy:text replicas
            volumeClaimTemplates:[Claim] ordinals:Ordinals
            persistentVolumeClaimRetentionPolicy:Retention""",
        "Claim": "metadata:ObjectMeta! spec:ClaimSpec!",
        "ClaimSpec": """accessModes:[text] resources:ResourceRequirements! storageClassName:text
            volumeMode:text selector:Selector""",
        "Ordinals": "start:integer",
        "Retention": "whenDeleted:text whenScaled:text",
        "DaemonSet": "spec:DaemonSetSpec!",
        "DaemonSetSpec": _OF_BOTH,
        "Selector": "matchLabels:{text} matchExpressions:[Requirement]",
        "Requirement": "key:text! operator:text! values:[text]",
        "UpdateStrategy": "type:text rollingUpdate:Pace",
        "Pace": "maxSurge maxUnavailable partition:integer",
        "LeaderWorkerSet": "spec:LeaderWorkerSetSpec!",
        "LeaderWorkerSetSpec": """leaderWorkerTemplate:Group! rolloutStrategy:RolloutStrategy
            startupPolicy:text networkConfig:{any} replicas""",
        "Group": """leaderTemplate:{any} workerTemplate restartPolicy:text subGroupPolicy:SubGroups
            size""",
        "SubGroups": "subGroupSize:integer",
        "RolloutStrategy": "type:text rollingUpdateConfiguration:Pace",
    }
)


def shape_faults(workload: Manifest) -> list[tuple[Location, str]]:
    checker = ShapeChecker(types=_FIELDS)
    if (kind := workload.get("kind")) in _FIELDS:
        checker.check({"spec": workload.get("spec")}, kind, ())
    first: dict[Location, str] = {}  # what is misshapen also lacks its fields
    for at, text in checker.faults:
        if at[:-1] not in first:
            first.setdefault(at, text)
    return list(first.items())
