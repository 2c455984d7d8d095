"""A LeaderWorkerSet shrinks from its highest index, so those groups are the ones to drain."""

import pytest

from reconciler.draining.groups import next_group_moves
from reconciler.draining.shrinking import Moves, SetMember

STATES = {
    "s": {},  # serving
    "u": {"ready": False, "needs_draining": False},
    "?": {"needs_draining": None},
    "w": {"withdrawn": True},
    "d": {"withdrawn": True, "drained": True},
}


@pytest.mark.parametrize(
    ("groups", "replicas", "wanted", "moves"),
    [
        ("uss", 3, 2, Moves(3, withdraw=("2",))),
        ("ss?", 3, 2, Moves(3)),
        ("ssu", 3, 2, Moves(2)),
        ("sus", 3, 1, Moves(3, withdraw=("1", "2"))),
        ("sdw", 3, 1, Moves(3)),
        ("swd", 3, 1, Moves(2)),
        ("sdd", 3, 1, Moves(1)),
        ("sww", 3, 2, Moves(3, restore=("1",))),
        ("swd", 2, 2, Moves(2)),
        ("s", 1, 3, Moves(3)),
    ],
)
def test_it_shrinks_only_past_groups_that_have_drained(groups, replicas, wanted, moves):
    members = [SetMember(str(i), ordinal=i, **STATES[state]) for i, state in enumerate(groups)]
    assert next_group_moves(members, replicas, wanted) == moves
