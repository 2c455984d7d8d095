"""The simulated cluster with a workload for each role, which checks each role's own pods.

`World` goes on counting replicas. Its pods belong to parts, named as the real workloads are, and
the controller sees them only through `Ratio`.
"""

import math
from collections import UserDict
from fractions import Fraction

from reconciler.core.names import part_name
from reconciler.rollout.budget import Budget
from reconciler.rollout.observed import NO_PODS, Pods
from reconciler.rollout.ratio import Ratio, caps, still_called, within_budget
from reconciler.rollout.step import Scale
from reconciler.spec.roles import counts_of, resized
from reconciler.spec.service import Role
from tests.support.services import V1
from tests.support.world import NEVER, Pod, World, promise

SERVING = "decode"


def revision_in(part):
    return part.partition("-")[0]


def _wanting(pods, size):
    return Pods(**vars(pods) | {"wanted": size}) if size else pods


class View(UserDict):
    """Each part's pods at one moment. A revision's are folded with the sizes written since."""

    def __init__(self, world, parts):
        self.world, self.data = world, parts

    def roles(self, revision):
        return {
            role: _wanting(self.data.get(part, NO_PODS), self.world.sizes.get(part, 0))
            for role, part in self.world.parts(revision).items()
        }

    def get(self, revision, _default=None):
        world, roles = self.world, self.roles(revision)
        if not world.wanted.get(revision) and all(x is NO_PODS for x in roles.values()):
            return NO_PODS
        return world.ratio(revision).folded(roles, world.wanted.get(revision, 0))


class RoleWorld(World):
    def __init__(self, random, service, factors):
        """Each role has so many times the pods of the smallest, rounded up."""
        self.factors, self.weak = factors, random.choice(sorted(factors))
        self.roles = {V1: self._roles_at(service.replicas)}
        self.sizes, self.sized_for, self.accepted = {}, service.replicas, None
        self.recounted, self.seen = set(), None
        super().__init__(random, service, lag=0.5)

    def _roles_at(self, size):
        counts = {role: math.ceil(size * factor) for role, factor in self.factors.items()}
        return {role: Role(replicas=count, template={}) for role, count in counts.items()}

    def parts(self, revision):
        return {role: part_name(revision, role) for role in self.factors}

    def ratio(self, revision):
        counts = counts_of(self.roles.get(revision) or self._roles_at(self.sized_for))
        return Ratio(counts, self.sized_for, revision == self.progress.stable)

    # The controller

    def run(self, until=None, most=20_000):
        if not self.sizes:
            counts = counts_of(self.roles[V1])
            self.sizes = {part: counts[role] for role, part in self.parts(V1).items()}
            self.pods = [Pod(part, 0) for part, count in self.sizes.items() for _ in range(count)]
            self.views[0] = self._snapshot()
        return super().run(until, most)

    def tick(self):
        service = self.intent.service
        if service is not self.accepted:
            self.accepted, today = service, self._roles_at(service.replicas)
            before = self.roles
            self.roles = {name: resized(roles, today) for name, roles in before.items()}
            self.roles[service.revision] = today
            self.recounted |= {
                name for name in self.wanted if before.get(name) != self.roles.get(name)
            }
        if service.replicas != self.sized_for:
            self.recounted |= self.wanted.keys()
            self.sized_for = service.replicas
            view = self.views[-1][1]
            self.wanted = {x: self.ratio(x).replicas(view.roles(x)) for x in self.wanted}
        return super().tick()

    def _observe(self, observed):
        service, ratios = self.intent.service, {x: self.ratio(x) for x in self.recounted}
        budget = Budget.of(service.policy, service.replicas, back=bool(self.progress.failure))
        self.seen = within_budget(observed, ratios, budget.most_pods)
        return self.seen

    def carry_out(self, decision):
        """Every reconcile writes every workload, and a kill may come between two of them."""
        super().carry_out(decision)
        self.was_recounted = set(self.recounted)
        for revision, replicas in self.wanted.items():
            if revision not in self.roles:
                self.roles[revision] = self.roles[self._code_of(revision)]
            kept = [] if replicas else still_called(self.views[0][1].roles(revision), [SERVING])
            due, most = (
                self.ratio(revision).pods(replicas, kept),
                caps(self.seen[revision], replicas),
            )
            sizes = {role: min(count, most.get(role, count)) for role, count in due.items()}
            if sizes == due:
                self.recounted.discard(revision)
            for role, part in self.parts(revision).items():
                if sizes[role] != self.sizes.get(part, 0):
                    self._resize(revision, role, sizes[role], decision)
                    if self.loses_writes and self.random.random() < 0.05:
                        break

    def _resize(self, revision, role, size, decision):
        part = part_name(revision, role)
        before, self.sizes[part] = self.sizes.get(part, 0), size
        self.controller_at = max(self.controller_at, self.now + self._delay(2))
        if self.longest_drain:
            super()._withdraw_or_restore(Scale(part, size))
        self._check_role(revision, role, before, decision)

    def _withdraw_or_restore(self, scale):
        """`_resize` does it for each role."""

    def _is_quiet(self, decision):
        sizes = (self.ratio(x).pods(k).items() for x, k in self.wanted.items())
        wanted = sum(count for each in sizes for _, count in each)
        return super()._is_quiet(decision) and wanted == sum(self.sizes.values())

    # The cluster

    def _scale(self, name, wanted):
        for part in self.parts(name).values():
            super()._scale(part, self.sizes.get(part, 0))

    def _is_broken(self, part):
        """A broken revision has one role whose pods never turn ready."""
        return part.endswith(self.weak) and super()._is_broken(revision_in(part))

    def _snapshot(self):
        now, parts = super()._snapshot()
        return now, View(self, parts)

    # The promises, for each role

    def _own(self, role):
        return [pod for pod in self.pods if pod.revision.endswith(role)]

    def _check(self, decision, observed, undisturbed):
        is_capped = any(pods.capped for pods in observed.revisions.values())
        super()._check(decision, observed, undisturbed and not is_capped)

    def _check_traffic(self, weights, ready, observed, escapes):
        super()._check_traffic(weights, ready, observed, escapes)
        size, is_seen = self.sized_for, self.views[0][0] > self.crashed_at
        for revision, weight in weights.items():
            if size and is_seen and weight > self.progress.weights.get(revision, 0):
                for role, part in self.parts(revision).items():
                    promise(self.ready(part), f"traffic for {revision}, with no {role} pod ready")
                    # What its replicas may carry, less what rounding down takes from the role.
                    share = Fraction(self.ready(part) + 1, self.roles[revision][role].replicas)
                    is_carried = weight < 100 * ready[revision] / size + 1
                    is_carried &= not observed[revision].capped
                    promise(weight < 100 * share + 1 or not is_carried, f"traffic on {part}")

    def _check_role(self, revision, role, before, decision):
        part, size = part_name(revision, role), self.sized_for
        after, count = self.sizes[part], self.roles[revision][role].replicas
        exact = Fraction(self.wanted[revision] * count, max(1, size))
        is_near = abs(after - exact) < 1 or (after, exact) == (1, 0)
        promise(is_near or self.seen[revision].capped, f"ratio: {after} for {exact}")
        if not after and role != SERVING:
            callers = [x for x in self._own(SERVING) if revision_in(x.revision) == revision]
            promise(not callers, f"{part} goes while {SERVING} may call it")
        if self.views[0][0] <= self.crashed_at:  # it has not seen the truth yet
            return
        # A write that a kill has put off was within the budget when it was decided.
        if after > before and (self._moves(decision, revision) or revision in self.was_recounted):
            self._check_role_budget(role, part, decision)
        elif self._moves(decision, revision) and not self.was_recounted:
            self._check_role_capacity(role, part, before)

    def _moves(self, decision, revision):
        return decision.scale and decision.scale.revision == revision

    def _check_role_budget(self, role, part, decision):
        service = self.intent.service
        back = decision.progress.report.phase in ("RollingBack", "RolledBack")
        surge = self._step(back) if service.policy.strategy == "availability" else 0
        count = max(each[role].replicas for each in self.roles.values())
        most = count + math.ceil(Fraction(surge * count, service.replicas))
        own, total = self._own(role), 0
        for name, size in self.sizes.items():
            if name.endswith(role):
                pods = [x for x in own if x.revision == name]
                staying = sum(x.gone_at == NEVER and x.drained_at is None for x in pods)
                total += len(pods) + max(0, size - staying)
                if name == part and staying >= size:
                    return  # it only takes pods back
        promise(total <= most, f"budget: {total} pods of {role}, where {most} may be")

    def _check_role_capacity(self, role, part, before):
        """Where a role is short of ready pods, the other roles' have nobody to work with."""
        service, size = self.intent.service, self.sized_for
        starting = (x for x in self.pods if x.ready_at is None or x.ready_at > self.now - 4)
        is_short = any(starting) or self.progress.in_emergency or self.error_rates
        if service.policy.strategy != "availability" or is_short or not size:
            return
        ready = {name: min(self.ready(name), wanted) for name, wanted in self.sizes.items()}
        left = sum(count for name, count in ready.items() if name.endswith(role))
        count = min(each[role].replicas for each in self.roles.values())
        others = [x for x, k in self.wanted.items() if k and x != self.progress.stable]
        rounded_off = max(0, len(others) - 1) if count % size else 0
        promise(left >= count - rounded_off, f"capacity: {left} ready of {count} {role}")
