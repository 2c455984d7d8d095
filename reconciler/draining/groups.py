"""Which groups of a LeaderWorkerSet are in their Services, and which leave when it shrinks.

A set has no deletion cost: it always removes its highest indexes. So those are the groups to
withdraw, and the set shrinks only down to the highest that has yet to drain.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from reconciler.core.objects import Manifest
from reconciler.draining import marks
from reconciler.draining.shrinking import Moves, SetMember


def surplus_groups(members: Sequence[SetMember], wanted: int) -> list[SetMember]:
    return [each for each in members if _is_beyond(each, wanted) and not each.withdrawn]


def next_group_moves(members: Sequence[SetMember], replicas: int, wanted: int) -> Moves:
    if any(_is_beyond(each, replicas) for each in members):
        return Moves(replicas)  # its controller is deleting, and no group may come back meanwhile
    restore = tuple(x.name for x in members if x.withdrawn and not _is_beyond(x, wanted))
    beyond = [each for each in members if _is_beyond(each, wanted)]
    leaving = surplus_groups(members, wanted)
    needs = {each.needs_draining for each in leaving}
    if needs == {False} and leaving == beyond:
        return Moves(wanted, restore=restore)
    kept = ((each.ordinal or 0) + 1 for each in beyond if not each.drained)
    withdraw = () if None in needs else tuple(each.name for each in leaving)
    return Moves(max(kept, default=wanted), withdraw, restore)


def admissions(
    replicas: Mapping[str, Manifest], leaving: Collection[str] = ()
) -> Iterator[tuple[str, marks.Edit]]:
    """The leaders whose label no longer says whether their group is whole, each with its edit."""
    for name, replica in replicas.items():
        summary = replica["summary"]
        if not (group := summary.get("group")) or "withdrawn_at" in summary:
            continue
        if group["admitted"] and group["led"] and not group["whole"]:
            yield name, marks.held_back
        elif group["whole"] and not group["admitted"] and name not in leaving:
            yield name, marks.admitted(replica["metadata"]["uid"])


def _is_beyond(member: SetMember, size: int) -> bool:
    return (member.ordinal or 0) >= size
