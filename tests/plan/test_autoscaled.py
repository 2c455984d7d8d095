from tests.support.commands import Site, reconciler
from tests.support.documents import pod, service, text


def shop(image="app:v1", **spec):
    return text(service(template=pod(image), ports=[{"port": 80}], **spec))


def planner(tmp_path, before):
    site = Site(tmp_path)
    site.push({"shop.yaml": before})

    def plan(after, *args, code=0):
        (site.work / "shop.yaml").write_text(after)
        return reconciler("plan", site.work, *args, code=code)

    return plan


def only(result, *keys):
    (found,) = result.json["services"]
    return tuple(found[key] for key in keys)


def test_a_rollout_is_planned_at_an_assumed_size(tmp_path):
    plan = planner(tmp_path, shop(autoscaling={"min": 2, "max": 10}))
    after = shop("app:v2", autoscaling={"min": 2, "max": 10})
    for args, size in [((), 10), (("--replicas", "4"), 4), (("--replicas", "99"), 10)]:
        found = only(plan(after, "-o", "json", *args), "assumedReplicas", "peakPods", "what")
        assert found == (size, size + 1, ["image app:v1 → app:v2"])
    for output in ("table", "markdown"):
        assert "Assumes a size of 10;" in plan(after, "-o", output).out


def test_changed_settings_are_an_update(tmp_path):
    plan = planner(tmp_path, shop(autoscaling={"max": 10}))
    query = {"prometheus": {"query": "x", "headers": [{"key": "Key", "value": "private"}]}}
    for spec, what, peak in [
        ({"autoscaling": {"max": 5}}, "autoscaling: max 10 → 5", 5),
        ({"autoscaling": {"target": 2.5}}, "autoscaling: max 10 → unset, target 100 → 2.5", 1),
        ({"autoscaling": {"max": 10, "source": query}}, "autoscaling: source", 10),
        ({"replicas": 3}, "replicas autoscaled from 0 to 10 → 3", 10),
    ]:
        found = only(plan(shop(**spec), "-o", "json"), "change", "what", "peakPods", "stages")
        assert found == ("update", [what], peak, [])
