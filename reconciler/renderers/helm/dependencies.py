"""The dependencies that a chart names and does not hold, as `helm dependency build` finds them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from reconciler.core.errors import BadInput, Invalid, Problem
from reconciler.core.files import File
from reconciler.core.objects import dig
from reconciler.declarations.tree import content_of
from reconciler.fetching.archives import unpack
from reconciler.fetching.sources import ChartSource
from reconciler.renderers.base import RenderContext
from reconciler.spec.reader import Document, read_documents
from reconciler.spec.remote_sources import (
    CHART_NAME,
    EXACT_VERSION,
    chart_repository,
    is_same_version,
)
from reconciler.spec.schema import fault

CHART = "Chart.yaml"
MAX_DEPENDENCIES = 100

Named = Mapping[str, tuple[str, File]]  # a chart's files with their paths, by their names inside it

_LOCKS = {"requirements.yaml": "requirements.lock", CHART: "Chart.lock"}  # the first is helm 2's
_SUBCHART = re.compile(rf"charts/[^/]+(\.tgz|/{re.escape(CHART)})")
_HASHED = (
    "name",
    "version",
    "repository",
    "condition",
    "tags",
    "enabled",
    "import-values",
    "alias",
)


@dataclass(frozen=True)
class Dependency:
    name: str
    source: ChartSource | str  # or a path from the chart's folder
    named_at: Problem  # with the words that a message about it starts with


def lacking(chart: Named, context: RenderContext) -> list[Dependency]:
    listing = next((name for name in _LOCKS if name in chart), CHART)
    document = _document(*chart[listing], context) if listing in chart else None
    if not (document and (wanted := _listed(document))):
        return []
    held = {_name_of(*chart[name], context) for name in chart if _SUBCHART.fullmatch(name)}
    if None in held:
        return []  # helm will say what is wrong with it, or that something is missing
    lock = _document(*chart[_LOCKS[listing]], context) if _LOCKS[listing] in chart else None
    found = list(_dependencies(document, wanted, lock, held))
    if len(found) > MAX_DEPENDENCIES:
        raise Invalid(fault(document, ("dependencies",), f"has more than {MAX_DEPENDENCIES} items"))
    return found


def _dependencies(
    document: Document, wanted: list[Any], lock: Document | None, held: set[str | None]
) -> Iterator[Dependency]:
    for index, each in enumerate(wanted):
        name, url = (str(each.get(key) or "") for key in ("name", "repository"))
        if name in held or not url or not re.fullmatch(CHART_NAME, name):
            continue
        at = ("dependencies", index)
        if url.startswith("file://"):
            yield Dependency(name, url.removeprefix("file://"), fault(document, at, ""))
            continue
        try:
            source = ChartSource(chart_repository(url), name, _version(index, wanted, lock))
        except ValueError as error:
            raise Invalid(fault(document, at, str(error))) from None
        yield Dependency(name, source, fault(document, at, ""))


def _version(index: int, wanted: list[Any], lock: Document | None) -> str:
    asked = str(wanted[index].get("version"))
    locked = _listed(lock) if lock else []
    version = str(locked[index].get("version")) if index < len(locked) else ""
    if re.fullmatch(EXACT_VERSION, asked):
        is_current = is_same_version(asked, version) and re.fullmatch(EXACT_VERSION, version)
        return version if is_current else asked
    if not lock:
        raise ValueError("a range of versions needs a Chart.lock; run `helm dependency update`")
    if lock.value.get("digest") != _digest(wanted, locked):
        raise ValueError(f"{lock.path} is out of date; run `helm dependency update`")
    if not re.fullmatch(EXACT_VERSION, version):
        raise ValueError(f"{lock.path} has no exact version of it; run `helm dependency update`")
    return version


def _digest(wanted: list[Any], locked: list[Any]) -> str:
    """By which helm knows that a lock belongs to these ranges: of both lists, as Go writes JSON."""

    def fields(each: dict[str, Any]) -> dict[str, Any]:
        found = {
            key: each.get(key) or "" for key in _HASHED if each.get(key) or key == "repository"
        }
        if "version" in found:
            found["version"] = str(found["version"])
        return {key: json.loads(json.dumps(found[key], sort_keys=True)) for key in found}

    lists = [list(map(fields, each)) for each in (wanted, locked)]
    text = json.dumps(lists, separators=(",", ":"), ensure_ascii=False)
    text = re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", text)
    return f"sha256:{sha256(text.encode()).hexdigest()}"


def _listed(document: Document) -> list[Any]:
    found = document.value.get("dependencies")
    return found if isinstance(found, list) and all(isinstance(x, dict) for x in found) else []


def _document(path: str, file: File, context: RenderContext) -> Document | None:
    with suppress(Invalid):  # helm reads some files that we do not, and reports the others
        found = context.cached(
            ("parsed", path, file.id), lambda: read_documents(content_of(path, file), path)
        )
        return found[0] if found and isinstance(found[0].value, dict) else None
    return None


def _name_of(path: str, file: File, context: RenderContext) -> str | None:
    """Helm goes by the name inside, and not by that of the folder or archive."""

    def read() -> str | None:
        with suppress(BadInput, KeyError):
            chart = file if path.endswith(CHART) else unpack(content_of(path, file))[CHART]
            if document := _document(path, chart, context):
                return str(dig(document.value, "name"))
        return None

    return context.cached(("chart's name", file.id), read)
