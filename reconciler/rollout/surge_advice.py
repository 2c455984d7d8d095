"""Names the strategy that would fit, when there is no room for a step's surge.

An old pod's place is good for a new one if both may run on the same nodes, and the new one asks for
no more of what is lacking. Where that is not certain, nothing is named.
"""

from fractions import Fraction

from reconciler.core.text import one_line
from reconciler.rollout.budget import Budget
from reconciler.rollout.observed import Observed
from reconciler.rollout.resources import Footprint
from reconciler.rollout.shortage import Shortage, shortage_in
from reconciler.rollout.stages import infeasible_stages
from reconciler.spec.policy import Policy
from reconciler.spec.scalars import Amount

_LONGEST_QUOTE = 400


def advised_trouble(revision: str, observed: Observed, policy: Policy, budget: Budget) -> str:
    """The trouble of a revision's pods in the cluster's words, and then our advice."""
    if not (trouble := observed[revision].trouble):
        return ""
    quote, shortage = one_line(trouble, _LONGEST_QUOTE), shortage_in(trouble)
    advice = shortage and _advice(shortage, revision, observed, policy, budget)
    return f"{quote.rstrip('.')}; {advice}" if advice else quote


def _advice(
    shortage: Shortage, revision: str, observed: Observed, policy: Policy, budget: Budget
) -> str:
    spare = sum(pods.placed for pods in observed.revisions.values()) - budget.size
    if budget.strategy != "availability" or spare < 0 or shortage.is_over_quota:
        return ""
    new = observed.footprints.get(revision, {})
    others = (x for x, pods in observed.revisions.items() if x != revision and pods.placed)
    olds = [observed.footprints.get(name, {}) for name in others]
    fits = (x in old and _makes_room(old[x], new[x], shortage) for old in olds for x in new)
    if not (new and olds and all(fits)):
        return ""
    if 0 < spare < budget.step and _keeps_its_stages(policy, budget, surge=Amount(Fraction(spare))):
        return f"`surge: {spare}` would fit"
    how = "stops the only pod first" if budget.size == 1 else "stops an old pod first"
    advice = f"`strategy: resourceUtil`, which {how}, would fit"
    if _keeps_its_stages(policy, budget, strategy="resourceUtil"):
        return advice
    return f"{advice} once no stage needs a spare pod"


def _makes_room(old: Footprint, new: Footprint, shortage: Shortage) -> bool:
    if new.group_size > old.group_size or (
        not shortage.in_quota and old.placement != new.placement
    ):
        return False
    asked = new.requests if shortage.needs_ports else ()
    return all(new.amount(name) <= old.amount(name) for name in (*shortage.resources, *asked))


def _keeps_its_stages(policy: Policy, budget: Budget, **changes: object) -> bool:
    return not any(infeasible_stages(policy.model_copy(update=changes), budget.size))
