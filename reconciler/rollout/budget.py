"""The pod budget: how many pods a service may have, and how many must stay ready.

A rollout exchanges `step` pods at a time, which is the policy's surge. With the strategy
`availability` the new ones start first, so there are up to `size + step` pods and never fewer than
`size` ready. With `resourceUtil` the old ones stop first, so there are never more than `size`, and
as few as `size - step` are ready. `recreate` exchanges all of them in one step. `inPlace` has the
bounds of `resourceUtil`.

Traffic is tied to pods: 3 of 10 may carry 30%. Weights are whole percents, so the two functions
that convert between them allow a revision less than one point over its exact share.
"""

from dataclasses import dataclass

from reconciler.spec.policy import Policy, Strategy


@dataclass(frozen=True)
class Budget:
    size: int
    step: int
    strategy: Strategy

    @staticmethod
    def of(policy: Policy, size: int, *, back: bool = False) -> "Budget":
        surge = (back and policy.rollback_surge) or policy.surge
        step = max(1, surge.rounded_down(size))
        if policy.strategy in ("resourceUtil", "inPlace"):
            step = max(1, min(step, size - 1))  # never every pod at once, if there are two
        if policy.strategy == "recreate":
            step = max(1, size)
        return Budget(size, step, policy.strategy)

    @property
    def most_pods(self) -> int:
        return self.size + self.step if self.strategy == "availability" else self.size

    @property
    def least_ready(self) -> int:
        return self.size if self.strategy == "availability" else max(0, self.size - self.step)


def traffic_for(pods: int, size: int) -> int:
    """The percent that `pods` out of `size` may carry, rounded up to a whole point."""
    return 100 if pods >= size else -(-100 * pods // size)


def pods_for(traffic: int, size: int) -> int:
    """The fewest pods that may carry `traffic`: the inverse of `traffic_for`."""
    return (traffic - 1) * size // 100 + 1 if traffic and size else 0
