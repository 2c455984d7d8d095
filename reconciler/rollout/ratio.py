"""Translates between the replicas that a rollout counts and the pods of a revision's roles.

The decisions know nothing of roles. To them a revision has up to `size` replicas, which is the
count of the service's smallest role, and k replicas stand for k / size of each role's pods. Where
that is not whole, the stable revision rounds up and all others round down. So however many
revisions run, their pods of one role add up to no more than the budget's share, rounded up once.

When the counts change, what runs is read again in replicas of the new size, and rounded up. That
may ask for more than the budget has, so `within_budget` holds the added pods back until they fit.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from reconciler.rollout.observed import NO_PODS, Observed, Pods


@dataclass(frozen=True)
class Ratio:
    counts: Mapping[str, int]  # each role's pods, when the revision has all the replicas
    size: int
    rounds_up: bool = False

    def pods(self, replicas: int, kept: Collection[str] = ()) -> dict[str, int]:
        """The pods of each role. Those in `kept` have at least one."""
        return {role: max(self._pods(role, replicas), int(role in kept)) for role in self.counts}

    def replicas(self, roles: Mapping[str, Pods]) -> int:
        """What workloads that were sized for another `size` amount to. No role loses by it."""
        sizes = {role: roles.get(role, NO_PODS).wanted for role in self.counts}
        needed = max(self._needs(role, count) for role, count in sizes.items())
        return min(self.size, max(needed, self._supported(sizes, self.size)))

    def folded(self, roles: Mapping[str, Pods], wanted: int, as_whole: bool = False) -> Pods:
        """The revision is as ready as its weakest role, and takes the room of its fullest.

        With `as_whole`, the pods that a role has stand for all those that it should have.
        """
        own = {role: roles.get(role, NO_PODS) for role in self.counts}
        parts = own.values()

        def counted(role: str, field: str) -> int:
            count: int = min(getattr(own[role], field), own[role].wanted)
            is_whole = as_whole and 0 < count == own[role].wanted
            return self._pods(role, wanted) if is_whole else count

        def weakest(field: str) -> int:
            return self._supported({role: counted(role, field) for role in own}, wanted)

        def leaving(field: str) -> int:
            """Rounded up by itself, since the room must still be there once the rest has grown."""
            return max(self._room(role, getattr(x, field)) for role, x in own.items())

        live = weakest("live")
        # A workload that is smaller than `wanted` says is one whose write was refused.
        refused = weakest("wanted") < wanted or any(each.refused for each in parts)
        if not all(each.caught_up for each in parts):
            refused, live = False, live if live < wanted else wanted + 1
        placed = weakest("placed")
        running = {role: max(x.wanted, x.live) + x.draining for role, x in own.items()}
        staying = max(wanted, live)
        held = max(staying, *(self._needs(role, count) for role, count in running.items()))
        # A replica can be taken back only if every role still has its pods for it.
        draining = max(0, self._supported(running, held) - staying)
        troubles = sorted((not x.refused, x.trouble, role) for role, x in own.items() if x.trouble)
        return Pods(
            wanted=wanted,
            live=live,
            ready=weakest("serving"),
            listed=weakest("routable"),
            terminating=leaving("terminating") + held - staying - draining,
            stuck=leaving("stuck"),
            refused=refused,
            unschedulable=any(each.unschedulable for each in parts),
            trouble=next((f"{x} (role {role})" if role else x for _, x, role in troubles), ""),
            draining=draining,
            newest=max(each.newest for each in parts),
            starts=tuple(start for each in parts for start in each.starts),
            roles=own,
            unplaced=max(0, live - placed),
            placed_in_part=any(x.placed > self._pods(role, placed) for role, x in own.items()),
        )

    def _pods(self, role: str, replicas: int) -> int:
        share, size = replicas * self.counts[role], max(1, self.size)
        return share and max(1, -(-share // size) if self.rounds_up else share // size)

    def _supported(self, counts: Mapping[str, int], most: int) -> int:
        """The most replicas that every role has the pods for."""
        while any(self._pods(role, most) > count for role, count in counts.items()):
            most -= 1
        return most

    def _needs(self, role: str, pods: int) -> int:
        """The fewest replicas that have room for so many pods."""
        replicas = self._room(role, pods)
        while replicas and self._pods(role, replicas - 1) >= pods:
            replicas -= 1
        return replicas

    def _room(self, role: str, pods: int) -> int:
        count = self.counts[role]
        return -(-pods * max(1, self.size) // count) if count else min(1, pods)


def within_budget(observed: Observed, recounted: Mapping[str, Ratio], most_pods: int) -> Observed:
    """Caps the revisions that were rounded up to new counts, while the budget is overdrawn.

    Where the rollout must first shrink one, they count as whole, or it would wait for pods that
    cannot start until it has.
    """
    if observed.occupied <= most_pods:
        return observed
    for name, ratio in recounted.items():
        pods = observed[name]
        seen = ratio.folded(pods.roles, pods.wanted, observed.wanted > most_pods)
        capped = replace(seen, capped=True, unreachable=pods.unreachable, trouble=pods.trouble)
        observed = observed.with_pods(name, replace(capped, error_rate=pods.error_rate))
    return observed


def caps(pods: Pods, replicas: int) -> dict[str, int]:
    """The most pods that each role may have. A revision that is told to grow has the room."""
    is_capped = pods.capped and replicas <= pods.wanted
    return {role: each.wanted for role, each in pods.roles.items() if is_capped}


def still_called(roles: Mapping[str, Pods], serving: Collection[str]) -> list[str]:
    """The roles that must keep a pod, since requests in flight on a serving role may call them."""
    if not any(x.occupied > x.stuck for role, x in roles.items() if role in serving):
        return []
    return [role for role, pods in roles.items() if pods.wanted and role not in serving]
