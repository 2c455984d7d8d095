"""A revision whose replicas are groups of pods, and the LeaderWorkerSet that runs it.

Services select the label `reconciler.dev/serving: "true"`. Here no pod is born with that: a worker
never gets it, and a leader only while its group is whole.
"""

from dataclasses import replace

from reconciler.core import labels
from reconciler.core.objects import Manifest, dig, marked
from reconciler.draining.marks import HELD_BACK, NEVER_SERVES
from reconciler.render.revision import Revision, pod_template
from reconciler.spec.resolved import Service
from reconciler.workloads.leader_worker_set import GROUP, LEADER_WORKER_SET, WORKERS


def drafted(service: Service) -> Revision:
    """Before the template has had its say."""
    assert service.workload
    draft = Revision({}, service.ports, group=service.workload)
    return with_pods(draft, pod_template(service), pod_template(service, WORKERS))


def with_pods(revision: Revision, leader: Manifest, worker: Manifest) -> Revision:
    assert revision.group
    group = LEADER_WORKER_SET.with_workers(revision.group, marked(worker, NEVER_SERVES, {}))
    return replace(revision, template=marked(leader, HELD_BACK, {}), group=group)


def spec_of(revision: Revision) -> Manifest:
    """All of a set's spec that its groups are made of."""
    assert revision.group
    spec: Manifest = revision.group["spec"]
    return spec | {GROUP: spec[GROUP] | {"leaderTemplate": revision.template}}


def template_names(service: Service, name: str, revision: Revision, replicas: int) -> Manifest:
    return {
        "name": LEADER_WORKER_SET.name(service.name, name),
        "hash": name,
        "replicas": replicas,
        "metadata": dig(revision.group, "metadata"),
        "spec": spec_of(revision),
    }


def required(names: Manifest) -> dict[tuple[str, ...], object]:
    """What a repository's own template must keep."""
    marks: dict[tuple[str, ...], object] = {
        (*at, name): dig(names, *at, name)
        for template in ("leaderTemplate", "workerTemplate")
        for at in [("spec", GROUP, template, "metadata", "labels")]
        for name in (labels.SERVICE, labels.REVISION, labels.SERVING)
    }
    return {
        ("kind",): LEADER_WORKER_SET.kind,
        ("metadata", "name"): names["name"],
        ("spec", "replicas"): names["replicas"],
        LEADER_WORKER_SET.surge_path: 0,
        **marks,
    }


def as_stored(made: Manifest, revision: Revision) -> Manifest:
    """A later template may not restart its groups."""
    own = {field: made["spec"][field] for field in ("replicas", "rolloutStrategy")}
    return made | {"spec": spec_of(revision) | own}
