"""Plans of services with roles."""

import jsonpatch

from reconciler.plan import wording
from reconciler.plan.as_json import as_json
from reconciler.plan.markdown import markdown
from reconciler.plan.plan import plan
from reconciler.plan.starting_point import KnownHistory
from tests.support.documents import pod, policy, service, valid
from tests.support.roles import with_roles

GPU = {"resources": {"limits": {"nvidia.com/gpu": 2}}}


def planned(before, after, **rules):
    rules = policy("progressive", **{"surge": 1, "stages": [{"traffic": 50}]} | rules)
    record = KnownHistory(lambda _: None, lambda _: None, 0)
    return plan(valid([before, rules]), valid([after, rules]), record, with_patches=True)


def sizes_by_stage(found):
    """Of the Deployments that the patches leave, each by the end of its name."""
    specs, sizes = {}, []
    for stage in found["stages"]:
        for each in (x for x in stage["patches"] if x["kind"] == "Deployment"):
            ours = [x for x in each["patch"] if x["path"] in ("", "/spec/replicas")]
            specs[each["name"]] = jsonpatch.apply_patch({"spec": {"replicas": None}}, ours)
        sizes.append({k: x["spec"]["replicas"] for k, x in specs.items()})
    return sizes


def test_stages_and_peaks_are_given_for_each_role():
    whole = planned(with_roles("v1", 2, 3, **GPU), with_roles("v2", 2, 3, **GPU))
    (found,) = as_json(whole)["services"]
    assert found["what"] == tuple(f"{x}: image app:v1 → app:v2" for x in ("decode", "prefill"))
    assert (found["peakPods"], found["peakGpus"]) == (8, 16)
    peaks = {name: (x["peakPods"], x["peakGpus"]) for name, x in found["roles"].items()}
    assert peaks == {"decode": (5, 10), "prefill": (3, 6)}
    assert found["roles"]["decode"]["stages"][0] == {"newPods": 1, "oldPods": 2}
    assert [row[2:4] for row in wording.rows(whole.services[0])] == [
        ("1 decode, 1 prefill", "2 decode, 1 prefill"),
        ("3 decode, 2 prefill", "0"),
    ]
    assert "8 pods, 16 GPU (by role: 5 decode, 10 GPU; 3 prefill, 6 GPU)" in markdown(whole)
    assert "bar [5, 5]\nbar [2, 5]" in markdown(whole)


def test_without_a_surge_no_role_passes_its_count():
    whole = planned(with_roles("v1", 2, 3), with_roles("v2", 2, 3), strategy="resourceUtil")
    assert {x.name: x.peak_pods for x in whole.services[0].roles} == {"decode": 3, "prefill": 2}


def test_a_revision_without_roles_keeps_its_size_until_it_gives_way():
    whole = planned(service(replicas=6, template=pod("app:v1")), with_roles("v2", 2, 4))
    (found,) = as_json(whole)["services"]
    assert "replicas 6 → 4 decode and 2 prefill" in found["what"]
    assert {k: x["peakPods"] for k, x in found["roles"].items()} == {
        "": 6,
        "decode": 4,
        "prefill": 2,
    }
    old, new = (f"shop-{found[field]}" for field in ("replaces", "revision"))
    assert sizes_by_stage(found)[0] == {old: 3, f"{new}-decode": 2, f"{new}-prefill": 1}


def test_an_older_revision_keeps_its_ratio():
    (found,) = as_json(planned(with_roles("v1", 2, 4), with_roles("v2", 4, 4)))["services"]
    assert found["roles"]["decode"]["stages"][0] == {"newPods": 2, "oldPods": 2}
    assert found["roles"]["prefill"]["stages"][0] == {"newPods": 2, "oldPods": 1}


def test_a_new_count_is_no_new_revision():
    (found,) = as_json(planned(with_roles("v1", 2, 4), with_roles("v1", 2, 6)))["services"]
    assert (found["change"], found["peakPods"]) == ("update", 8)
    resized = [
        (each["name"].rpartition("-")[2], x["value"])
        for each in found["patches"]
        for x in each["patch"]
        if x["path"] == "/spec/replicas"
    ]
    assert resized == [("decode", 6)]
