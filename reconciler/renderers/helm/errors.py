"""Helm's errors, at the place that they name. Any value may be a Secret's, so none is shown."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.text import one_line
from reconciler.declarations.tree import content_of
from reconciler.renderers.helm.chart_copy import Folder, files_in
from reconciler.renderers.helm.dependencies import CHART
from reconciler.renderers.helm.inputs import HelmRelease
from reconciler.renderers.masking import HIDDEN, masked
from reconciler.spec.reader import read_documents

_LONGEST = 20_000
_NOISE = re.compile(r"\A.*?^Error: |\s*Use --debug flag.*", re.DOTALL | re.MULTILINE)
_POSITION = re.compile(
    r"(?<![^\s(])([^\s(\"/]+/(?:[^\s(]*/)?templates/[^\s(:\"]{1,300}):(\d+)(?::(\d+))?\)?:?"
)
_EXECUTING = re.compile(r"\A.*executing \"[^\"]*\" at <(?:([$.\w]+)|[^\n]*?)>:", re.DOTALL)
_BAD_OUTPUT = re.compile(r"YAML parse error on (\S+): (?:error converting YAML to JSON: yaml: )?")
_BAD_VALUES = re.compile(r"failed to parse values/(\d+)\.yaml|cannot load (values|Chart)\.yaml")
_MISSING = re.compile(r"missing in charts/ directory: (.*)")
_NAME = r"(?:function|template|variable|- at|propert(?:y|ies)) (?:'[^'\n]*'|\"[^\"\n]*\")"
_QUOTED = re.compile(
    rf"({_NAME})|(?<!\w)(?:'.*'|\".*\"|`.*`)|map\[.*|(?<=invalid map key: ).*|(?<=got )[-\d][\d,.]*"
)


def explained(words: str, release: HelmRelease, chart: Folder) -> Problem:
    words = _NOISE.sub("", words[:_LONGEST])
    place, subject = release.place, ""
    if missing := _MISSING.search(words):
        advice = "commit it there, or give the dependency a `repository`"
        return release.problem(f"charts/ lacks {one_line(missing[1], 200)}; {advice}")
    if unread := _BAD_VALUES.search(words):
        own = release.chart.get(f"{unread[2]}.yaml", release.chart[CHART])
        return _unreadable(release, release.values_files[int(unread[1])] if unread[1] else own)
    if output := _BAD_OUTPUT.match(words):
        place, words = Place(release.path_of(output[1])), words[output.end() :]
        subject = "what this renders is not a valid document: "
    elif positions := list(_POSITION.finditer(words)):
        source, line, column = positions[-1].groups()  # the innermost `include`
        words = words[positions[-1].end() :]
        if (path := release.path_of(source)).endswith(posixpath.basename(source)):
            place = Place(path, int(line), int(column or 0) + 1)
        else:
            place, subject = Place(path), f"{source}:{line}: "
        if executing := _EXECUTING.match(words):
            words = words[executing.end() :]
            subject += f"{executing[1]}: " if executing[1] else ""
    words = masked(_QUOTED.sub(lambda m: m[1] or HIDDEN, words), _values(release, chart))
    return release.problem(one_line(f"helm: {subject}{words}", 2000), place)


def _unreadable(release: HelmRelease, path: str) -> Problem:
    try:
        read_documents(content_of(path, release.files[path]), path)
    except Invalid as error:
        return error.problems[0]
    message = "helm cannot read this file, or a dependency's of the same name, as a mapping"
    return release.problem(message, Place(path))


def _values(release: HelmRelease, chart: Folder) -> Iterator[str]:
    yield from _leaves(release.spec.values)
    given = (content_of(path, release.files[path]) for path in release.values_files)
    defaults = (content for name, content in files_in(chart) if name.endswith("values.yaml"))
    for content in (*given, *defaults):
        yield from _in_file(content)


def _in_file(content: bytes) -> list[str]:
    with suppress(Invalid):
        return [leaf for each in read_documents(content, "") for leaf in _leaves(each.value)]
    # Helm reads some files that we do not, such as those with a key twice.
    lines = content.decode(errors="replace").splitlines()
    return [line.split(": ", 1)[-1].partition(" #")[0].strip(" -\"'") for line in lines]


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif not isinstance(value, bool | None):
        yield str(value)
