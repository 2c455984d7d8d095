"""A service's roles, once resolved. Their sizes are no part of a revision, but their ratio is
kept with it."""

from collections.abc import Mapping

from reconciler.core.objects import Manifest
from reconciler.spec.service import Role

Roles = Mapping[str, Role]


def main_template(roles: Roles) -> Manifest:
    """The first that serves stands for the service, wherever only one template can be meant."""
    return roles[min(roles, key=lambda name: (not roles[name].serves, name))].template


def hashed(roles: Roles) -> Manifest:
    """What takes the place of a template in the revision's hash. This is a stored format."""
    return {
        name: {
            "template": role.template,
            "ports": [x.model_dump(mode="json", exclude_defaults=True) for x in role.ports or ()],
            "serves": role.serves,
        }
        for name, role in roles.items()
    }


def counts_of(roles: Roles) -> dict[str, int]:
    return {name: role.replicas for name, role in roles.items()}


def size_of(roles: Roles) -> int:
    """What a policy's surge and stages count: the pods of the smallest role that has any."""
    return min(filter(None, counts_of(roles).values()), default=0)


def in_ratio(old: Roles, new: Roles) -> bool:
    """They have the same roles, and one is a multiple of the other. Zero is a multiple of all."""
    return old.keys() == new.keys() and all(
        old[name].replicas * size_of(new) == new[name].replicas * size_of(old) for name in old
    )


def resized(old: Roles, new: Roles) -> dict[str, Role]:
    """An older revision's roles. They follow today's counts unless those are in another ratio."""
    if size_of(old) and not in_ratio(old, new):
        return dict(old)
    counts = counts_of(new)
    return {name: x.model_copy(update={"replicas": counts.get(name, 1)}) for name, x in old.items()}
