"""A plan for programs. Its keys are public: add, never change."""

from reconciler.core.header_mirror import header_fields
from reconciler.core.objects import Manifest
from reconciler.plan import patches
from reconciler.plan.plan import Plan, ServicePlan
from reconciler.plan.roles import RolePlan


def as_json(plan: Plan) -> Manifest:
    return {
        "services": list(map(_service, plan.services)),
        "experiments": [each.as_json() for each in plan.experiments],
        "objects": [
            patches.as_json(each) | {"what": plan.fields.get(each.target, [])}
            for each in plan.objects
        ],
        "policies": {name: list(map(str, keys)) for name, keys in plan.policies.items()},
        "notes": plan.notes,
        "problems": list(map(str, plan.problems)),
    }


def _role(role: RolePlan) -> Manifest:
    return {
        "peakPods": role.peak_pods,
        "peakCpu": role.peak.cpu,
        "peakMemoryBytes": round(role.peak.memory),
        "peakGpus": role.peak.gpus,
        "stages": [{"newPods": x.new, "oldPods": x.stable + x.baseline} for x in role.stages],
    }


def _service(service: ServicePlan) -> Manifest:
    steps = [list(map(patches.as_json, step)) for step in service.patches]
    return {
        "namespace": service.key.namespace,
        "name": service.key.name,
        "change": service.change,
        "revision": service.revision,
        "replaces": service.replaces,
        "what": service.what,
        "warnings": service.warnings,
        "waits": service.waits,
        "assumedReplicas": service.assumed_replicas,
        "peakPods": service.peak_pods,
        **({"peakGroups": service.peak_groups} if service.peak_groups else {}),
        "peakCpu": service.peak.cpu,
        "peakMemoryBytes": round(service.peak.memory),
        "peakGpus": service.peak.gpus,
        "roles": {role.name: _role(role) for role in service.roles},
        "experimentCpu": service.experiment_peak.cpu,
        "experimentMemoryBytes": round(service.experiment_peak.memory),
        "experimentGpus": service.experiment_peak.gpus,
        "leastSeconds": service.least_seconds,
        "patches": steps[0] if steps and not service.stages else [],
        "stages": [
            {
                "traffic": stage.traffic,
                "newReplicas": stage.new,
                "oldReplicas": stage.old,
                "baselineReplicas": stage.baseline,
                "header": {k: v for k, v in header_fields(stage.header).items() if v}
                if stage.header
                else None,
                "mirror": stage.mirror,
                "experimentPods": stage.experiment_pods,
                "experimentTraffic": stage.experiment_traffic,
                "gates": stage.gates,
                "patches": steps[index] if steps else [],
            }
            for index, stage in enumerate(service.stages)
        ],
    }
