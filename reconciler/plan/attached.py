"""What a plan says of the policies in Git that are attached to a service's Service."""

from collections.abc import Iterable, Iterator

from reconciler.kube.change import Change
from reconciler.render.attached import attachments, targets
from reconciler.repository.repository import Repository


def attachment_notes(
    base: Repository, head: Repository, changes: Iterable[Change]
) -> Iterator[str]:
    pooled = (each.service for each in head.services.values() if each.service.pool_ref)
    owners = {target: service.key for service in pooled for target in attachments(service)}
    for key in (change.target for change in changes):
        before, after = (
            {owners.get(each, each) for each in targets(x.objects[key])}
            if key in x.objects
            else set()
            for x in (base, head)
        )
        for service in sorted(before | after):
            if service in head.services and head.services[service].service.routes:
                effect = "is copied to" if service in after else "no longer guards"
                yield f"{key.kind} {key.name} {effect} each revision of {service}, at once."
