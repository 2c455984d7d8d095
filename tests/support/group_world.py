"""The simulated cluster, with a LeaderWorkerSet for each revision.

Each `Pod` of the world is a group here. Its index is its place among its revision's groups, and a
set that shrinks loses the highest, ready or not.
"""

from dataclasses import replace

from tests.support.world import NEVER, Pod, World, promise


class GroupWorld(World):
    def __init__(self, random, service, lag=1.0):
        self.steps_given_up = 0
        super().__init__(random, service, lag)

    def groups(self, revision):
        return [x for x in self.pods if x.revision == revision and x.gone_at == NEVER]

    def crash(self, pod, back_in=None):
        """One of its pods fails. Either that restarts, or the group is made again in its place."""
        if back_in is None and pod.gone_at == NEVER:
            self.crashed_at, pod.ready_at, pod.made_at = self.now, None, self.now
        else:
            super().crash(pod, back_in)

    def _withdraw_or_restore(self, scale):
        for index, group in enumerate(self.groups(scale.revision)):
            if index < scale.replicas:
                group.drained_at = None
            elif group.drained_at is None:
                group.drained_at = self.now + self.random.uniform(0, self.longest_drain)
        for name in self.wanted:  # a group that has drained waits for those above it
            due = 0
            for group in reversed(self.groups(name)):
                if group.drained_at is not None:
                    due = group.drained_at = max(due, group.drained_at)
        self.views.clear()
        self.views.append(self._snapshot())

    def _scale(self, name, wanted):
        live = [group for group in self.groups(name) if group.drained_at is None]
        self.pods += [Pod(name, None, made_at=self.now) for _ in range(wanted - len(live))]
        for group in live[wanted:]:
            group.gone_at = self.now + 1 + self._delay(5)

    def _snapshot(self):
        now, revisions = super()._snapshot()
        for name, pods in revisions.items():
            if 0 < pods.ready < pods.live:
                states = [self._is_ready(group) for group in self.groups(name)]
                while states and not states[-1]:
                    states.pop()
                if gaps := tuple(index for index, ready in enumerate(states) if not ready):
                    revisions[name] = replace(pods, gaps=gaps)
        return now, revisions

    # The promises

    def _ready_within(self, pods, size):
        return len(set(range(min(size, pods.ready + len(pods.gaps)))) - set(pods.gaps))

    def _may_give_up_a_step(self, observed):
        """Unready groups beneath ready ones fill the budget, and nothing is about to free it."""
        service, every = self.intent.service, observed.revisions.values()
        surge = min(self._step(False), self._step(True))
        most = service.replicas + (surge if service.policy.strategy == "availability" else 0)
        is_waiting = any(x.draining or x.terminating or x.live != x.wanted for x in every)
        is_full = sum(x.wanted for x in every) >= most
        return is_full and not is_waiting and any(x.gaps for x in every)

    def _check_traffic(self, weights, ready, observed, escapes):
        gives_up = self.intent.service.replicas and self._may_give_up_a_step(observed)
        super()._check_traffic(weights, ready, observed, escapes or gives_up)
        if not gives_up:
            return
        bearers = self._least_ready(ready, observed)
        for name, weight in weights.items():
            if weight > self.progress.weights.get(name, 0) and self._all_have_pods(observed):
                promise(escapes or weight < 100 * ready[name] / bearers + 1, "uneven traffic")

    def _all_have_pods(self, observed):
        return all(observed[name].serving for name in self.progress.weights)

    def _least_ready(self, ready, observed):
        step = max(self._step(False), self._step(True))
        return max(1, min(self.intent.service.replicas, ready.total(), observed.serving) - step)

    def _check_removal(self, scale, kept, ready, escapes, observed):
        try:
            super()._check_removal(scale, kept, ready, escapes, observed)
        except AssertionError:
            if not self._may_give_up_a_step(observed):
                raise
            self.steps_given_up += 1
            left = ready.total() - ready[scale.revision] + kept
            promise(
                left >= self._least_ready(ready, observed), f"more than a step: {left} of {ready}"
            )
            promise(kept or scale.revision not in self.routed.weights, "its last group goes")
