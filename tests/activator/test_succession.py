"""Requests that wait for a revision which will never get a pod again."""

import asyncio
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from reconciler.activator.listeners import Listeners
from reconciler.activator.log_once import LogOnce
from reconciler.activator.ports import PortAllocator
from reconciler.activator.targets import BackendPod, ServiceId, read_routes
from reconciler.core import labels
from reconciler.core.activation import Limits
from reconciler.render.layout import Layout
from reconciler.render.manifests import traffic_objects
from reconciler.render.proxying import Proxying
from reconciler.render.workloads import freeze
from reconciler.spec.service import Port
from tests.support.services import V1, V2, service
from tests.support.waiting import until

SHOP = service().but(ports=(Port.model_validate({"port": 80, "targetPort": "web"}),))
NAMES = frozenset(("shop", f"shop-{V1}", f"shop-{V2}"))
WAKING = Layout(
    {name: freeze(SHOP.but(revision=name)) for name in (V1, V2)},
    replicas={V1: 1, V2: 1},
    weights={V1: 100},
    selected=V1,
    stable=V1,
    candidate=V2,
    proxying=Proxying(Limits(timeout=30), wanted=True, closed=NAMES),
)
AT_A_LAST_GATE = replace(WAKING, replicas={V2: 1}, weights={V2: 100}, selected=V2)
PROMOTED = replace(AT_A_LAST_GATE, revisions={V2: WAKING.revisions[V2]}, stable=V2, candidate="")


@pytest.mark.parametrize("layout", [AT_A_LAST_GATE, PROMOTED])
def test_they_go_to_the_revision_that_has_taken_the_traffic(layout):
    async def answer(_):
        return web.Response(text="new")

    async def story():
        async with (
            RawTestServer(answer) as app,
            aiohttp.ClientSession() as client,
            asyncio.TaskGroup() as tasks,
        ):
            named = {labels.SERVICE: "shop", labels.REVISION: V2, labels.SERVING: "true"}
            pod = BackendPod("new", "127.0.0.1", named, {"web": app.port}, ready=True)
            listeners = Listeners(
                tasks, PortAllocator("127.0.0.1"), lambda _: [pod], LogOnce(), drain=5
            )
            await listeners.sync(traffic_objects(SHOP, WAKING), {})
            [listener] = listeners.listeners()[ServiceId(SHOP.key, f"shop-{V1}")].values()
            asking = tasks.create_task(client.get(f"http://127.0.0.1:{listener.port}"))
            await until(lambda: listener.pool.held or asking.done())
            assert not asking.done()
            await listeners.sync(traffic_objects(SHOP, layout), {})
            text = await (await asking).text()
            listeners.close()
            return text

    assert asyncio.run(story()) == "new"


def test_a_revision_with_a_tag_keeps_its_own():
    made = traffic_objects(SHOP, replace(AT_A_LAST_GATE, tags={"old": V1}))
    [old] = (each for each in made if each["metadata"]["name"] == f"shop-{V1}")
    assert read_routes(old, Limits())[""].selector[labels.REVISION] == V1
