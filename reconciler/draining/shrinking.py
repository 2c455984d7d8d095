"""Resizes a workload so that its ReplicaSet deletes only pods that have drained.

`replicas` stays as it is while the surplus pods are withdrawn, so nothing replaces them. It is
lowered once they have drained, and their deletion cost makes the ReplicaSet pick just those.
No order is remembered, so a restart of the controller loses nothing.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class SetMember:
    """A pod that is neither terminating nor finished."""

    name: str
    ready: bool = True
    node: str = ""
    needs_draining: bool | None = True  # None until it has been looked at
    withdrawn: bool = False
    drained: bool = False
    first_to_go: bool = False  # its ReplicaSet has had time to see that it has drained
    ordinal: int | None = None  # of a group


@dataclass(frozen=True)
class Moves:
    replicas: int
    withdraw: tuple[str, ...] = ()
    restore: tuple[str, ...] = ()


def surplus(members: Sequence[SetMember], wanted: int) -> list[SetMember]:
    """Those to withdraw next. Like a ReplicaSet, it takes unready pods, and then crowded ones."""
    on_node: Counter[str] = Counter()
    ranked = []
    for each in sorted(members, key=lambda each: (not each.ready, each.name)):
        if not each.withdrawn:
            ranked.append(((not each.ready, on_node[each.node], each.name), each))
            on_node[each.node] += 1
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])[wanted:]]


def next_moves(members: Sequence[SetMember], replicas: int, wanted: int) -> Moves:
    if len(members) > replicas:
        return Moves(replicas)  # its ReplicaSet is deleting, and no pod may come back meanwhile
    replicas = max(wanted, len(members))  # a pod that does not exist yet has no requests
    withdrawn = sorted((x for x in members if x.withdrawn), key=lambda x: (not x.ready, x.name))
    if leaving := surplus(members, wanted):
        needs = {each.needs_draining for each in leaving}
        if needs == {False} and not withdrawn:
            return Moves(wanted)
        return Moves(replicas, withdraw=() if None in needs else _names(leaving))
    # An unready pod goes before a cheap one, so one that was withdrawn can be left over.
    if missing := withdrawn[: wanted - (len(members) - len(withdrawn))]:
        return Moves(replicas, restore=_names(missing))
    waiting = [each for each in withdrawn if not each.drained]
    if not waiting:
        return Moves(wanted)
    if all(each.ready for each in waiting) and all(x.first_to_go for x in withdrawn if x.drained):
        return Moves(wanted + len(waiting))
    return Moves(replicas)


def _names(members: Sequence[SetMember]) -> tuple[str, ...]:
    return tuple(each.name for each in members)
