"""What to do about a field that no translation has read, by its name."""

from reconciler.spec.schema import Location

_UNKNOWN = "has no counterpart here; check that you can do without it"
_OTHER_ROUTER = (
    "is not a router of ours, so traffic follows the pod counts; for exact weights, "
    "add a route, or a router under templates/routers/"
)
_BY_NAMES = {
    "revisionHistoryLimit successfulRunHistoryLimit unsuccessfulRunHistoryLimit": (
        "Git is the history here; see `reconciler history`"
    ),
    "paused suspend": "a document cannot be paused; use `reconciler pause`",
    "restartAt": "use `reconciler restart`",
    "rollbackWindow": "a return to a recently stable revision always skips the gates",
    "maxUnavailable": "no ready pod goes before its replacement is ready; `surge` sets the pace",
    "progressDeadlineAbort": (
        "a missed deadline rolls back; for a person to decide, add `rollback: manual`"
    ),
    "scaleDownDelaySeconds scaleDownDelayRevisionLimit abortScaleDownDelaySeconds": (
        "pods go once the router has followed; set `routerDelay` if your load balancer is slow"
    ),
    "antiAffinity": "revisions may share a node; write podAntiAffinity into the template",
    "canaryMetadata stableMetadata activeMetadata previewMetadata": (
        "a pod's labels do not follow its role; tell revisions apart by reconciler.dev/revision"
    ),
    "minPodsPerReplicaSet": "give the early stages `replicas`",
    "pingPong": "each revision has a Service of its own, so no selector ever flips",
    "smi ambassador appMesh traefik apisix ingressRef routeRef upstreamRef": (_OTHER_ROUTER),
    "dryRun measurementRetention": "move it into the AnalysisTemplate",
    "alerts": "notifications are options of `reconciler run`",
    "sessionAffinity": "routes are not sticky, so a client may meet both revisions",
    "primaryReadyThreshold canaryReadyThreshold": "a step waits for all of its pods",
    "revertOnDeletion": "set it to false before you delete the Canary, or old pods come back",
    "primaryScalerQueries primaryScalerReplicas": "there is one autoscaler now; edit that",
    "annotations": "annotations are not passed on to the Deployments; check who reads them",
    "finalizers": "is left out; check that its controller can do without it",
    "externalIPs ipFamilies healthCheckNodePort": (
        "our Service cannot have it; write a second one, and list it in `otherServices`"
    ),
}
_ADVICE = {name: advice for names, advice in _BY_NAMES.items() for name in names.split()}


def advice_for(location: Location) -> str:
    if location[-2:-1] == ("plugins",):
        return _OTHER_ROUTER
    return _ADVICE.get(str(location[-1]), _UNKNOWN) if location else _UNKNOWN
