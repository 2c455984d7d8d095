"""The Kubernetes client. Objects are plain dictionaries, so any kind works without a model.

It refuses writes outside the controller's namespaces, and writes by one that is no longer the
leader. It is slow to import, so offline commands must not import it.
"""

import asyncio
import builtins
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import ConfigException, load_incluster_config
from kubernetes.aio.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.core.proxies import proxy_for
from reconciler.kube.credential_plugin import cluster_info, run_plugin
from reconciler.kube.discovery import Discovery
from reconciler.kube.errors import Conflict, NoNamespace, Outside, Refused, UnknownKind
from reconciler.kube.kubeconfig import (
    choose_context,
    explain,
    find_files,
    impersonation,
    pod_namespace,
)
from reconciler.kube.replies import secret_values
from reconciler.kube.resource import Resource
from reconciler.kube.scrape import fetch_page
from reconciler.kube.transport import Client, Query, Session, Transport

__all__ = ["Api", "Resource", "connect"]

_LOGIN_SECONDS = 180  # a plugin may wait for a person
_SERVICES_AT_ONCE = 8  # they are slow to create, and more would hold up all other requests
_STRICT = {"fieldValidation": "Strict"}  # a misspelt field is refused, not silently dropped


def _only(name: str) -> Query:
    return {"fieldSelector": f"metadata.name={name}"} if name else {}


class Api:
    def __init__(self, transport: Transport, namespace: str) -> None:
        self.namespace = namespace
        self.may_write: Callable[[], bool] = lambda: True
        self.confined_to: tuple[str, ...] = ()  # namespaces; none for the whole cluster
        self.page_size = 200
        self._transport = transport
        self._discovery = Discovery(transport)
        self._allotting = asyncio.Semaphore(_SERVICES_AT_ONCE)

    @property
    def server(self) -> str:
        return self._transport.session.host

    def for_lease(self) -> "Api":
        """The same cluster, behind neither `may_write` nor this one's queue of requests."""
        return Api(Transport(self._transport.session, self._transport.timeout), self.namespace)

    def scopes(self, resource: Resource) -> tuple[str, ...]:
        """The namespaces in which to ask for all objects of a kind. An empty one is everywhere."""
        if self.confined_to and not resource.namespaced:
            raise Outside(f"a {resource.kind}", self.confined_to)
        return self.confined_to or ("",)

    async def version(self) -> tuple[int, int]:
        reply = await self._transport.request("GET", "/version")
        if not (match := re.match(r"v?(\d+)\.(\d+)", str(reply.get("gitVersion")))):
            raise Unreachable(f"{self._transport.session.host} reports no Kubernetes version")
        return int(match[1]), int(match[2])

    async def resource(self, api_version: str, kind: str) -> Resource:
        return await self._discovery.resource(api_version, kind)

    async def served_kinds(self) -> builtins.list[Resource]:
        """Every kind that can be listed and watched, in its preferred version."""
        return await self._discovery.served_kinds()

    async def schema_index(self) -> dict[str, str]:
        """The API versions of named groups, each with a text that changes when its schemas do."""
        return await self._discovery.schema_index()

    async def schemas(self, api_version: str) -> Manifest:
        """As OpenAPI v3 has them, by name."""
        return await self._discovery.schemas(api_version)

    async def get(self, resource: Resource, namespace: str, name: str) -> Manifest | None:
        try:
            return await self._transport.request("GET", resource.object_path(namespace, name))
        except Refused as error:
            if error.status == 404:
                return None
            raise

    async def pod_page(self, pod: Manifest, port: int, path: str) -> str:
        return await fetch_page(self._transport.session, pod, port, path)

    async def list(
        self, resource: Resource, namespace: str = "", selector: str = ""
    ) -> builtins.list[Manifest]:
        return [
            item
            for scope in ((namespace,) if namespace else self.scopes(resource))
            async for page, _ in self.pages(resource, scope, selector)
            for item in page
        ]

    async def pages(
        self, resource: Resource, namespace: str = "", selector: str = "", name: str = ""
    ) -> AsyncGenerator[tuple[builtins.list[Manifest], str]]:
        """The pages of one consistent list, each with the list's resourceVersion."""
        path = resource.collection_path(namespace)
        query: Query = {"labelSelector": selector, "limit": self.page_size, **_only(name)}
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        while True:
            try:
                page = await self._transport.request("GET", path, query)
            except Refused as error:
                raise self._explain(error, resource) from None
            version = dig(page, "metadata", "resourceVersion", default="")
            yield [kind | item for item in page.get("items") or []], version
            if not (token := dig(page, "metadata", "continue")):
                return
            query = {**query, "continue": token}

    async def events_about(self, namespace: str, field: str, value: str) -> builtins.list[Manifest]:
        """Of the objects with that `uid` or `name`."""
        path = (await self.resource("v1", "Event")).collection_path(namespace)
        query: Query = {"fieldSelector": f"involvedObject.{field}={value}"}
        return builtins.list((await self._transport.request("GET", path, query))["items"])

    def watch(
        self,
        resource: Resource,
        selector: str,
        version: str,
        seconds: int,
        namespace: str = "",
        name: str = "",
    ) -> AbstractAsyncContextManager[AsyncIterator[Manifest]]:
        """The events after `version`. A watch that far outlasts `seconds` counts as dropped."""
        query: Query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "labelSelector": selector,
            "resourceVersion": version,
            "timeoutSeconds": seconds,
            **_only(name),
        }
        return self._transport.stream(resource.collection_path(namespace), query, seconds * 1.2 + 1)

    async def create(self, resource: Resource, manifest: Manifest) -> Manifest:
        path = resource.collection_path(manifest["metadata"].get("namespace") or "")
        is_service = (resource.group, resource.kind) == ("", "Service")
        try:
            async with self._allotting if is_service else nullcontext():
                return await self._write("POST", path, _STRICT, manifest, manifest)
        except Refused as error:
            raise self._explain(error, resource) from None

    async def patch(
        self,
        resource: Resource,
        live: Manifest,
        operations: Sequence[dict[str, Any]],
        subresource: str = "",
    ) -> Manifest:
        key, version = ObjectKey.of(live), live["metadata"]["resourceVersion"]
        path = resource.object_path(key.namespace, key.name, subresource)
        guard = {"op": "add", "path": "/metadata/resourceVersion", "value": version}
        values = [operation.get("value") for operation in operations]
        try:
            return await self._write("PATCH", path, _STRICT, [*operations, guard], live, values)
        except Refused as error:
            if error.status == 404:
                raise Conflict(f"{key} no longer exists") from None
            # Operations that no longer fit the object fail before the guard is looked at.
            if error.status == 422:
                current = await self.get(resource, key.namespace, key.name)
                if dig(current, "metadata", "resourceVersion") != version:
                    raise Conflict(f"{key} has changed since it was read") from None
            raise

    async def delete(self, resource: Resource, live: Manifest) -> Manifest | None:
        """Returns the object if it lingers, for finalizers or for its grace period."""
        key = ObjectKey.of(live)
        options = {
            "preconditions": {name: live["metadata"][name] for name in ("uid", "resourceVersion")},
            "propagationPolicy": "Background",
        }
        path = resource.object_path(key.namespace, key.name)
        try:
            reply = await self._write("DELETE", path, {}, options, live)
        except Refused as error:
            if error.status == 404:
                return None
            raise
        return reply if dig(reply, "metadata", "deletionTimestamp") else None

    async def _write(
        self, method: str, path: str, query: Query, body: Any, about: Manifest, values: Any = None
    ) -> Manifest:
        if self.confined_to and about["metadata"].get("namespace") not in self.confined_to:
            raise Outside(str(ObjectKey.of(about)), self.confined_to)

        def secrets() -> Sequence[str]:
            if about.get("kind") != "Secret":
                return ()
            return secret_values(about.get("data"), about.get("stringData"), values)

        return await self._transport.request(
            method, path, query, body, allowed=lambda: self.may_write(), secrets=secrets
        )

    def _explain(self, error: Refused, resource: Resource) -> Refused:
        """A collection that is not found is a kind that is no longer served."""
        if error.status != 404 or isinstance(error, NoNamespace):
            return error
        self._discovery.forget(resource)
        return UnknownKind(resource.api_version, resource.kind)


@asynccontextmanager
async def connect(
    kubeconfig: Path | None, context: str | None, *, request_seconds: float = 30
) -> AsyncIterator[Api]:
    """Finds the cluster as kubectl does. Sends no request."""
    files = find_files(kubeconfig, context)
    client, context, namespace = await _log_in(files, context)

    async def log_in_again() -> Client:
        fresh, _, _ = await _log_in(files, context)
        if fresh.configuration.host != session.host:
            raise BadInput(f"the context {context} now names another cluster")
        return fresh

    session = Session(client, log_in_again, is_in_cluster=not files)
    try:
        yield Api(Transport(session, request_seconds), namespace)
    finally:
        await session.close()


async def _log_in(files: list[Path], context: str | None) -> tuple[Client, str | None, str]:
    """A client, the context that it uses and that context's namespace."""
    settings = Configuration()
    settings.connection_pool_maxsize = 0  # no limit, or watches would use up the pool
    settings.disable_strict_ssl_verification = True  # many clusters' CAs fail Python 3.13's rules
    if not files:
        try:
            load_incluster_config(settings)
            return _client(settings), None, pod_namespace()
        except (ConfigException, OSError) as error:
            raise BadInput(f"cannot use this pod's service account: {error}") from None

    where = os.pathsep.join(map(str, files))
    try:
        merger = KubeConfigMerger(where)
        context = choose_context(merger.config_files.values(), context, where)
        loader = _Loader(merger.config, context, config_base_path=None)
        async with asyncio.timeout(_LOGIN_SECONDS):
            await loader.load_and_set(settings)
        if not hasattr(loader, "host"):
            raise BadInput(f"{where}: the cluster of the context {context} has no server")
        namespace = dig(loader.current_context, "context", "namespace") or "default"
        return _client(settings, impersonation(loader.user)), context, namespace
    except (BadInput, Unreachable):
        raise
    except TimeoutError:
        raise Unreachable(f"{where}: the credential plugin did not answer in time") from None
    except Exception as error:  # the loader checks little, and fails in every way
        raise explain(error, where) from None


def _client(settings: Configuration, acting_as: Sequence[tuple[str, str]] = ()) -> Client:
    """Left to itself, aiohttp reads the environment and ~/.netrc in a thread for every request."""
    settings.proxy = settings.proxy or proxy_for(settings.host)
    settings.client_session_kwargs = {"trust_env": False}
    client = ApiClient(settings)
    client.acting_as = acting_as
    return client


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    @property
    def user(self) -> Manifest:
        return self._user.value if self._user else {}

    async def load_from_exec_plugin(self) -> bool:
        plugin, cluster = self.user["exec"], None
        if plugin.get("provideClusterInfo"):
            cluster = cluster_info(
                self._cluster.value, Path(self._get_base_path(self._cluster.path))
            )
        status = await run_plugin(plugin, Path(self._get_base_path(self._user.path)), cluster)
        if token := status.get("token"):
            self.token = f"Bearer {token}"
        else:
            self.cert_file, self.key_file = (
                FileOrData(status, None, name, base64_file_content=False).as_file()
                for name in ("clientCertificateData", "clientKeyData")
            )
        return True
