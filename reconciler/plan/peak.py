"""The most that a rollout asks of the cluster at once. A plan and a status give the same figure."""

from collections import Counter
from collections.abc import Collection, Iterator

from reconciler.plan.planned_rollout import Mix
from reconciler.render.copies import baseline_pod
from reconciler.render.revision import Revision, pod_template
from reconciler.rollout.ratio import Ratio
from reconciler.rollout.resources import Requests, Resources, pod_requests
from reconciler.spec.resolved import Service
from reconciler.workloads.leader_worker_set import WORKERS


def planned_revision(service: Service) -> Revision:
    """With our sidecars, which ask for room too."""
    is_plain = not (service.proxy or service.warm_up)
    roles = {
        name: role.model_copy(update={"template": pod_template(service, name)})
        for name, role in service.roles.items()
    }
    template = service.template if is_plain else pod_template(service)
    return Revision(template, roles=roles, group=service.group)


def replica_pods(
    revision: Revision, replicas: int, size: int, *, is_stable: bool
) -> dict[str, int]:
    """How many pods of each of its templates so many of a service's `size` replicas have."""
    if revision.counts:
        return Ratio(revision.counts, size, is_stable).pods(replicas)
    if revision.group:
        return {"": replicas, WORKERS: replicas * (revision.group_size - 1)}
    return {"": replicas}


def peak_pods(mixes: Collection[Mix], stable: Revision, new: Revision, service: Service) -> int:
    return max(sum(map(sum, pods_at(mix, stable, new, service).values())) for mix in mixes)


def pods_at(mix: Mix, stable: Revision, new: Revision, service: Service) -> dict[str, Mix]:
    """By the name of their template."""
    sides = [
        replica_pods(revision, mix[side], service.replicas, is_stable=not side)
        for side, revision in enumerate((stable, new, stable))
    ]
    names = {*stable.pod_templates, *new.pod_templates}
    return {name: Mix(*(side.get(name, 0) for side in sides)) for name in names}


def peak(
    mixes: Collection[Mix],
    stable: Revision,
    new: Revision,
    service: Service,
    only: str | None = None,
) -> Resources:
    """The most of each resource, over the moments of a rollout. They may peak apart.

    With `only`, of the pods of that template.
    """
    olds, news = ({k: x["spec"] for k, x in each.pod_templates.items()} for each in (stable, new))
    mode = service.policy.baseline_mode
    copies = {name: baseline_pod(old, news.get(name, old), mode) for name, old in olds.items()}
    asked = [{k: pod_requests(x) for k, x in each.items()} for each in (olds, news, copies)]

    def at(mix: Mix) -> Resources:
        total: Requests = Counter()
        for side, revision in enumerate((stable, new, stable)):
            pods = replica_pods(revision, mix[side], service.replicas, is_stable=not side)
            for name, count in (each for each in pods.items() if only in (None, each[0])):
                total.update({k: amount * count for k, amount in asked[side][name].items()})
        return Resources.of(total)

    return Resources(*(round(max(each), 3) for each in zip(*map(at, mixes), strict=True)))


def outgrown_room(stable: Revision, new: Revision, service: Service) -> Iterator[str]:
    """Without a surge, a new replica has only the room that an old one leaves."""
    old, asked = (peak([mix], stable, new, service) for mix in (Mix(stable=1), Mix(new=1)))
    more = Resources(*(now if now > was else 0 for was, now in zip(old, asked, strict=True)))
    if service.policy.strategy in ("resourceUtil", "inPlace") and any(more):
        freed = Resources(*(was if now else 0 for was, now in zip(old, more, strict=True)))
        yield (
            f"a new replica asks for {more}, and an old one frees {str(freed) or 'none of that'}, "
            f"so {service.policy.strategy} needs spare room for the difference"
        )
