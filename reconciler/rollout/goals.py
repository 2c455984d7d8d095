"""Where a service's pods and traffic should go next."""

from reconciler.rollout.budget import Budget, pods_for, traffic_for
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress
from reconciler.rollout.stages import Level
from reconciler.rollout.step import Goal, Share


def everything_on(revision: str, size: int) -> Goal:
    return Goal({revision: Share(size, 100)}, urgent=True)


def at_level(
    level: Level, progress: Progress, budget: Budget, observed: Observed, *, held: bool = False
) -> Goal:
    new, stable = progress.revision, progress.stable
    if observed.in_place and held and progress.reached_at is None:
        return standing(progress, budget, observed)
    if observed.in_place:
        rest = "" if progress.stable_unusable else stable
        return Goal({new: Share(level.new, level.traffic)}, stable=rest, nodes=level.nodes)
    if held and progress.reached_at is None:
        level = _standstill(level, progress, budget, observed)
    if progress.stable_unusable:
        # The stable revision cannot grow, so whatever serves now carries the rest.
        traffic = max(level.traffic, progress.traffic)
        return Goal({new: Share(max(level.new, pods_for(traffic, budget.size)), traffic)})
    sides = [progress.baseline, new] if level.baseline else [new]
    down = any(progress.weights.get(side) and observed[side].is_down for side in sides)
    if level.new and down and not observed[stable].is_down:
        # Its traffic is going nowhere. Move that back, and keep a few pods that may recover.
        kept = min(observed[new].wanted, budget.step, budget.most_pods - 1)
        cover = Share(min(budget.size, budget.most_pods - kept), 100)
        return Goal({stable: cover, new: Share(kept, 0)}, urgent=True)
    shares = dict.fromkeys(sides, Share(level.new, level.traffic))
    shares[stable] = Share(level.old, level.stable_traffic)
    # Pods pass between the stable revision and its baseline before the canary takes the room.
    taker = progress.baseline if level.baseline else stable
    has_baseline = level.baseline or observed[progress.baseline].wanted
    # As after a new size. It must hand its traffic to the stable pods before it can shrink.
    is_oversized = level.baseline and observed[taker].serving > level.new
    if is_oversized:
        shares[stable] = Share(level.old, 100 - level.traffic)
    if is_oversized or (has_baseline and observed[taker].wanted < shares[taker].pods):
        shares = {taker: shares[taker]} | shares
        canaries = level.new if is_oversized else observed[new].wanted
        if _fills_the_budget(canaries, level.traffic, budget):
            copies = level.new if level.baseline else 0
            shares = {progress.baseline: Share(copies), stable: Share(budget.size - copies, 100)}
            return Goal(shares, urgent=True)
    return Goal(shares, stable=stable)


def _fills_the_budget(pods: int, most_traffic: int, budget: Budget) -> bool:
    """A canary that may not carry its pods' share leaves no pod to spare for anything else."""
    bearers = min(budget.size, budget.most_pods - 1)
    rest = 100 - min(most_traffic, traffic_for(pods, bearers))
    return pods + pods_for(rest, bearers) >= budget.most_pods


def standing(progress: Progress, budget: Budget, observed: Observed) -> Goal:
    """Every revision keeps its traffic and its pods. Only a new size changes how many those are."""
    if observed.in_place:  # a step that has started is finished
        new, step = progress.revision, progress.replacement
        begun = step.instances if step and step.started and step.revision == new else ()
        own = [x for x in observed.in_place.counted if x.revision == new or x.name in begun]
        return Goal({new: Share(len(own), progress.traffic)})
    traffic = {progress.revision: 0, **progress.weights}
    pods = {
        name: max(min(observed[name].wanted, budget.size), pods_for(percent, budget.least_ready))
        for name, percent in traffic.items()
    }
    if sum(pods.values()) > budget.most_pods:
        pods = {name: min(pods[name], pods_for(traffic[name], budget.size) or 1) for name in pods}
    return Goal({name: Share(pods[name], traffic[name]) for name in pods})


def _standstill(level: Level, progress: Progress, budget: Budget, observed: Observed) -> Level:
    """The traffic as it is, on the way to `level`. Pods that have started are kept."""
    traffic, size = progress.traffic, budget.size
    new = pods_for(traffic, size)
    old = min(max(pods_for(100 - traffic, size), size - new), budget.most_pods - new)
    started = min(observed[progress.revision].wanted, level.new, budget.most_pods - old)
    return Level(traffic, max(new, started), old)


def selection(progress: Progress, observed: Observed) -> str:
    """The revision that the service's own Service selects, or "" for all of them."""
    if len(progress.weights) > 1:
        return ""
    (only,) = progress.weights
    if progress.selected == only:
        return only
    if progress.selected:
        return ""  # widen first: a selector never flips
    others_are_gone = not any(pods.occupied for pods in observed.besides(only))
    stays = (only == progress.stable or progress.rests_at == 100) and observed[only].serving
    return only if stays or others_are_gone else ""
