"""What the controller reads off a live StatefulSet or DaemonSet before it acts."""

import copy
from types import SimpleNamespace

import pytest

from reconciler.controller.services.adopt_in_place import adopting_its_own, was_made_for
from reconciler.controller.services.in_place import is_in_force
from reconciler.kube.diff import stamp
from reconciler.render.immutable import abandoned_workload
from reconciler.render.manifests import settled_layout, workloads
from tests.repository.resolving.test_in_place import reading
from tests.support.documents import resolved, service


def running(kind="StatefulSet"):
    """A service, its workload as we write it, and that as the cluster has it."""
    shop = resolved(reading(kind))
    (desired,) = workloads(shop, settled_layout(shop))
    live = copy.deepcopy(stamp(desired)) | {"status": {"observedGeneration": 1}}
    live["metadata"]["generation"] = 1
    return shop, desired, live


def rewrite_image(live):
    live["spec"]["template"]["spec"]["containers"][0]["image"] = "mirror.test/app:v1"


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_a_webhook_keeps_pods_from_being_deleted_only_if_it_overrules_the_strategy(kind):
    _, desired, live = running(kind)
    rewrite_image(live)
    assert is_in_force(desired, live)
    assert not is_in_force(desired, live | {"status": {"observedGeneration": 0}})
    live["spec"]["updateStrategy"] = {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}
    assert not is_in_force(desired, live)


def test_a_renamed_service_adopts_the_workload_as_the_same_revision():
    shop, _, live = running()
    cluster = SimpleNamespace(owned={shop.workload_key: live})
    renamed = shop.but(name="store")
    assert not adopting_its_own(cluster, shop).adopt
    assert adopting_its_own(cluster, renamed).adopt
    assert was_made_for(live, renamed)
    rewrite_image(live)
    assert not was_made_for(live, renamed)


def test_without_its_service_rollout_it_still_cannot_move_to_another_workload():
    shop, _, live = running()
    assert not abandoned_workload([live], shop)
    for other in (resolved(reading("DaemonSet")), resolved([service()])):
        assert "cannot roll from StatefulSet shop/db" in abandoned_workload([live], other)
