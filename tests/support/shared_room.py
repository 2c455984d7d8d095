"""Several simulated services on the same few GPUs, each with a controller that lags by itself."""

from collections import deque
from dataclasses import replace

from reconciler.controller.services.spare_room import shown_use
from reconciler.rollout.resources import Footprint
from tests.support.services import V1, V2, service
from tests.support.world import NEVER, Pod, World

GPU = "nvidia.com/gpu"
NO_GPU = f"Unschedulable: 0/3 nodes are available: 3 Insufficient {GPU}."


def footprint(limits, **spec):
    return Footprint.of({"spec": {"containers": [{"resources": {"limits": limits}}], **spec}})


class Tenant(World):
    def __init__(self, room, name, replicas, gpus, **policy):
        self.shared, self.gpus, self.shown = room, gpus, [(-NEVER, None)]
        self.failed_at, self.heard_until = None, 0
        made = service(V1, replicas, **{"progressDeadline": "90s", **policy}).but(name=name)
        super().__init__(room.random, made)
        self.footprints = {name: {"": footprint({GPU: gpus})} for name in (V1, V2)}

    @property
    def phase(self):
        return self.progress.report.phase

    @property
    def awaits(self):
        """The service that its status says it is waiting for."""
        _, found, rest = self.progress.report.message.partition("waiting for its turn, as shop/")
        return rest.split()[0] if found else ""

    @property
    def taken(self):
        return self.gpus * sum(pod.ready_at is not None for pod in self.pods)

    def tick(self):
        self.heard_until = max(self.heard_until, self.now - self._delay(2))
        uses = (each.shown_at(self.heard_until) for each in self.shared.tenants)
        self.others = tuple(x for x in uses if x and x.service != str(self.intent.service.key))
        return super().tick()

    def start_with_a_new_pod(self):
        self.pods.append(Pod(V2, 0))
        self.wanted[V2] = 1
        self.shared.capacity += self.gpus
        self.views = deque([self._snapshot()])

    def shown_at(self, time):
        return next(use for since, use in reversed(self.shown) if since <= time)

    def _check(self, decision, observed, undisturbed):
        super()._check(decision, observed, undisturbed)
        use = shown_use(self.intent.service, observed, decision)
        if use != self.shown[-1][1]:
            self.shown.append((self.now, use))
        if decision.progress.failure and self.failed_at is None:
            self.failed_at = self.now

    def _pass_time(self, seconds):
        """The scheduler knows no order: whoever asks first after a GPU is freed gets it."""
        # Pods that never had a node have nothing to drain or to stop.
        for pod in self.pods:
            if pod.ready_at is None and (pod.drained_at or pod.gone_at != NEVER):
                pod.drained_at, pod.gone_at = None, self.now
        free = max(0, self.shared.free // self.gpus)
        self.room = self.taken // self.gpus + (free if self.random.random() < 0.7 else 0)
        super()._pass_time(seconds)

    def _snapshot(self):
        now, seen = super()._snapshot()
        is_full = self.shared.free < self.gpus
        return now, {
            name: replace(pods, trouble=NO_GPU * is_full, unschedulable=is_full)
            if pods.unplaced
            else pods
            for name, pods in seen.items()
        }


class SharedRoom:
    def __init__(self, random, spare):
        self.random, self.capacity, self.tenants = random, spare, []

    @property
    def free(self):
        return self.capacity - sum(each.taken for each in self.tenants)

    @property
    def now(self):
        return min(each.now for each in self.tenants)

    def add(self, name, replicas=2, gpus=1, **policy):
        """A service at rest, with GPUs for its own pods."""
        self.tenants.append(tenant := Tenant(self, name, replicas, gpus, **policy))
        self.capacity += replicas * gpus
        return tenant

    def run(self, until, most=20_000):
        for _ in range(most):
            min(self.tenants, key=lambda each: each.now).tick()
            assert self.free >= 0
            if until():
                return
        raise AssertionError(f"no end: {[each.progress.report for each in self.tenants]}")

    def run_for(self, seconds):
        end = self.now + seconds
        self.run(lambda: self.now >= end)

    def run_to_the_end(self):
        def has_ended(each):
            is_current = each.progress.commit == each.progress.report.commit == each.intent.commit
            return is_current and each.phase in ("Healthy", "RolledBack")

        self.run(lambda: all(map(has_ended, self.tenants)))
        return [each.phase for each in self.tenants]
