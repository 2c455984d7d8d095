"""Takes a measurement as an analysis would, from a provider as a user writes it."""

import asyncio
import base64

from aiohttp import web

from reconciler.kube.errors import Refused
from reconciler.measurement import measure as measuring
from reconciler.measurement.provider_field import ProviderField
from reconciler.providers.base import MeasurementContext
from reconciler.spec.tags import fill
from tests.kube.rig import serve
from tests.support.analyses import arguments, resolve, template


async def measure(**provider):
    return await ProviderField.model_validate(provider).measure(
        MeasurementContext("default", "test", None)
    )


def ask(handler, kind="web", at="{}", tls=None, **fields):
    """Measures against a server on loopback. `{}` in `at` stands for its URL."""

    async def main():
        async with serve(handler, tls) as url:
            place = {"url" if kind == "web" else "address": at.format(url, host=url.split("/")[2])}
            return await measure(**{kind: place | fields})

    return asyncio.run(main())


class Secrets:
    """A cluster that has only Secrets, by `namespace/name`. One that is None may not be read."""

    namespace = "controller"

    def __init__(self, secrets):
        self.secrets = secrets

    async def get(self, resource, namespace, name):
        if (data := self.secrets.get(f"{namespace}/{name}", {})) is None:
            raise Refused("forbidden", 403)
        return data and {
            "data": {k: base64.b64encode(x.encode()).decode() for k, x in data.items()}
        }


URL = "{{args.url}}"


async def verdict(provider, condition, secrets=None, **args):
    """From a template, by the loader. `URL` in a Secret is filled in too."""
    metric = {"name": "m", "provider": provider, "successCondition": condition}
    analysis = resolve(template(metrics=[metric], args=arguments(**args)))
    context = MeasurementContext("shop", "test", Secrets(fill(secrets or {}, args)))
    return await measuring.measure(analysis, "m", {}, context)


def judged(handler, provider, condition="true", secrets=None, on_start=lambda url: None, **args):
    """A measurement against a server on loopback, for which `URL` stands."""

    async def main():
        async with serve(handler) as url:
            on_start(url)
            return await verdict(provider, condition, secrets, url=url, **args)

    return asyncio.run(main())


def in_turn(*handlers):
    """The last goes on answering."""
    waiting = list(handlers)

    async def handle(request):
        return await (waiting.pop(0) if waiting[1:] else waiting[0])(request)

    return handle


def answering(body, status=200, headers=None):
    async def handle(request):
        if isinstance(body, str):
            return web.Response(text=body, status=status, headers=headers)
        return web.json_response(body, status=status, headers=headers)

    return handle


async def echo(request):
    seen = {"method": request.method, "body": await request.text(), "url": request.raw_path}
    return web.json_response(seen | {name.lower(): text for name, text in request.headers.items()})
