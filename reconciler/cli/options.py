"""Options that several commands share."""

import dataclasses
import functools
import inspect
import os
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError

from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import ServiceKey, digest
from reconciler.git.clone import Clone
from reconciler.git.remote import Remote
from reconciler.spec.scalars import Name, parse_duration

Command = Callable[..., None]

# These would pass for a path, which errors show, token and all.
_AUTHOR = re.compile(r"\s*([^<>\s][^<>\n]*?)\s*<([^<>\s]+)>\s*")
_MISTYPED_URL = re.compile(r"(?i)https?(?!://)[:/]+.*@|[^/@]+@[^/:\[]+/")


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def address(text: str, option: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)) or int(match[2]) > 65535:
        raise BadInput(f"{option} takes HOST:PORT, such as 127.0.0.1:8080")
    try:
        match[1].encode("idna")  # as the resolver will, which raises no OSError for it
    except UnicodeError:
        raise BadInput(f"{option}: {match[1]!r} is not a host's name or address") from None
    return match[1] or "127.0.0.1", int(match[2])


def duration(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    if not seconds:
        raise typer.BadParameter("must be longer than 0s")
    return seconds


def kubernetes_name(text: str) -> str:
    try:
        return TypeAdapter(Name).validate_python(text)
    except ValidationError:
        raise typer.BadParameter("use lower-case letters, digits, dashes and dots") from None


def _folder(text: str) -> str:
    path = posixpath.normpath(text.strip("/") or ".")
    if path.split("/")[0] == "..":
        raise typer.BadParameter("must be a folder inside the repository")
    return "" if path == "." else path


def service_key(text: str) -> ServiceKey:
    namespace, _, name = text.rpartition("/")
    try:
        return ServiceKey(kubernetes_name(namespace or "default"), kubernetes_name(name))
    except typer.BadParameter:
        raise BadInput(f"{text!r} is not a service; write NAMESPACE/NAME in lower case") from None


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "reconciler")


def seconds(help_: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(
        *names, parser=duration, metavar="DURATION", help=help_, rich_help_panel=panel
    )


def _git(help_: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help_, rich_help_panel="Git", show_default=False, **more)


def _kube(help_: str) -> Any:
    return typer.Option(help=help_, rich_help_panel="Cluster")


def _service(metavar: str, help_: str) -> Any:
    return typer.Argument(
        metavar=metavar, help=help_, show_default=False, autocompletion=_known_services
    )


def _known_services(ctx: typer.Context, incomplete: str) -> list[str]:
    """As the last command fetched them: a Tab must not wait for the network."""
    from reconciler.status.record import BRANCH, Address

    given = {name: ctx.params.get(name) for name in ("repo", "status_repo", "cache")}
    git = GitOptions(
        given["repo"] or "",
        given["status_repo"],
        cache=Path(given["cache"]) if given["cache"] else None,
    )
    with suppress(BadInput, Unreachable):
        if git.cache_folder.is_dir() and (
            tip := (clone := git.status_clone()).last_fetched(BRANCH)
        ):
            names = {str(a.service) for a in map(Address.of, clone.files(tip.id)) if a}
            return sorted(name for name in names if name.startswith(incomplete))
    return []


OUTPUT = typer.Option("--output", "-o", case_sensitive=False, help="The format.")
_CLUSTER = typer.Option(
    "--cluster", parser=kubernetes_name, metavar="NAME", help="The cluster's name in Git."
)

Service = Annotated[str, _service("NS/NAME", "The service.")]
AnyService = Annotated[str | None, _service("[NS/NAME]", "Only this service.")]
Output = Annotated[OutputFormat, OUTPUT]
Logs = Annotated[LogFormat, typer.Option(case_sensitive=False, help="The format of the log.")]
Interval = Annotated[float, seconds("How often to fetch.")]
FetchTimeout = Annotated[float, seconds("The longest wait for a remote chart or base.")]
Cluster = Annotated[str, _CLUSTER]
AnyCluster = Annotated[str | None, _CLUSTER]
Branch = Annotated[str | None, _git("The source branch, if not the remote's HEAD.")]
Folder = Annotated[
    str | None, _git("The folder of the documents.", "--path", parser=_folder, metavar="P")
]


@dataclass(frozen=True)
class GitOptions:
    repo: Annotated[str, _git("The remote.", metavar="URL", envvar="RECONCILER_REPO")] = ""
    status_repo: Annotated[str | None, _git("Another remote for status.", metavar="URL")] = None
    git_token_file: Annotated[Path | None, _git("An HTTPS token, read at each use.")] = None
    ssh_key: Annotated[Path | None, _git("A private key for SSH.")] = None
    known_hosts: Annotated[Path | None, _git("The SSH host keys to trust.")] = None
    ca_file: Annotated[Path | None, _git("A private certificate authority.")] = None
    git_author: Annotated[str | None, _git("Whom to commit as.", metavar="'NAME <EMAIL>'")] = None
    git_timeout: Annotated[float, seconds("The longest silence.", panel="Git")] = "30s"  # type: ignore[assignment]
    cache: Annotated[Path | None, _git("Where clones are kept.", envvar="RECONCILER_CACHE")] = None

    @property
    def source(self) -> Remote:
        if not self.repo:
            raise BadInput("say which repository with --repo URL")
        return self._remote(self.repo)

    @property
    def status(self) -> Remote:
        return self._remote(self.status_repo) if self.status_repo else self.source

    @property
    def cache_folder(self) -> Path:
        root = self.cache or cache_home() / "clones"
        return root / digest([self.source.identity, self.status.identity], 16)

    def source_clone(self) -> Clone:
        return Clone(self.source, self.cache_folder / "source")

    def status_clone(self) -> Clone:
        return Clone(self.status, self.cache_folder / "status")

    def _remote(self, url: str) -> Remote:
        if _MISTYPED_URL.match(url.strip()) and not os.path.lexists(url):
            raise BadInput("a remote is written https://HOST/PATH, ssh://HOST/PATH or HOST:PATH")
        files = (self.git_token_file, self.ssh_key, self.known_hosts, self.ca_file)
        author = _AUTHOR.fullmatch(self.git_author or "")
        if self.git_author and not author:
            raise BadInput(f"--git-author takes 'NAME <EMAIL>', not {self.git_author!r}")
        return Remote(url, *files, self.git_timeout, (author[1], author[2]) if author else None)


@dataclass(frozen=True)
class KubeOptions:
    kubeconfig: Annotated[Path | None, _kube("Else it is found as kubectl finds it.")] = None
    context: Annotated[str | None, _kube("One of the kubeconfig's contexts.")] = None


def with_groups(command: Command) -> Command:
    """Spreads each dataclass parameter into options, which Typer cannot do by itself."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }
    spread = [p for p in parameters if p.name not in groups]
    spread += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{f.name: given.pop(f.name) for f in dataclasses.fields(group)})
        command(**given)

    keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in spread]
    gathered.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in keywords}
    return gathered
