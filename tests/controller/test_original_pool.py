"""When the pool that a service took over may be deleted."""

from types import SimpleNamespace

from reconciler.controller.routes.pools import original_may_serve
from reconciler.controller.service_rollout import State
from reconciler.render.workloads import freeze
from reconciler.rollout.simulation import settled
from tests.render.test_pools import PORTS, ROUTE, files
from tests.support.documents import resolved, routed

A_DAY = 86_400


def healthy_at(service):
    journal = (SimpleNamespace(time="1970-01-01T00:00:00Z"),)
    return State(settled(service.revision), {service.revision: freeze(service)}, journal=journal)


def test_health_from_before_the_pool_was_named_does_not_count():
    before, pooled = resolved([routed(ROUTE, ports=PORTS)]), resolved(files())
    assert original_may_serve(pooled, before, healthy_at(before), A_DAY)
    assert original_may_serve(pooled, pooled, healthy_at(before), A_DAY)
    assert original_may_serve(pooled, pooled, healthy_at(pooled), 1)
    assert not original_may_serve(pooled, pooled, healthy_at(pooled), A_DAY)
