"""The smallest change to a repository that returns one service, in one cluster, to a revision."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath

from reconciler import compat
from reconciler.commands import splice
from reconciler.commands.documents import control_file, restart_file
from reconciler.compat.base import RevertFields
from reconciler.core.errors import BadInput
from reconciler.core.files import File, Files
from reconciler.core.objects import ObjectKey, ServiceKey, digest
from reconciler.declarations.entry import Entry
from reconciler.declarations.service import Declared
from reconciler.git.history import History
from reconciler.renderers.helm.output import release_of
from reconciler.repository.loader import Loader
from reconciler.repository.repository import Repository
from reconciler.spec.controls import Pin, control_path
from reconciler.spec.reader import read_documents
from reconciler.spec.roles import in_ratio
from reconciler.spec.sops import is_encrypted
from reconciler.workloads.leader_worker_set import GROUP

Changes = dict[str, bytes | None]
# A document as it is and as it was, and the field to put back.
_Part = tuple[Entry | None, Entry, tuple[str, ...]]
_THE_TEMPLATE = RevertFields([[("spec", "template")]])
_OF_A_GROUP: list[tuple[str, ...]] = [
    ("spec", x) for x in (GROUP, "startupPolicy", "networkConfig")
]
_THE_GROUP = RevertFields(
    [_OF_A_GROUP, [*_OF_A_GROUP, ("metadata", "annotations"), ("metadata", "labels")]]
)


class Reverter:
    """`shared` says that another cluster reads the same documents, so they may not be edited."""

    def __init__(
        self,
        history: History,
        root: str,
        cluster: str,
        key: ServiceKey,
        *,
        shared: bool,
        load: Callable[[Files, str], Repository] | None = None,  # one that knows the repository
    ) -> None:
        self._history, self._root, self._cluster, self._key = history, root, cluster, key
        self._shared = shared
        self._load = load or Loader(root, cluster, history).load

    def revision_at(self, commit: str, meant: str = "") -> str:
        """A commit with a canary has two revisions. `meant` may name its base's."""
        return _meant(self._declared(commit)[2], meant).service.revision

    def asked_at(self, commit: str, stable: str) -> str:
        """The revision that the controller rolls out for a commit."""
        return self._declared(commit)[2].to_run(stable).service.revision

    def code_at(self, commit: str, meant: str = "") -> str:
        return _meant(self.declared_at(commit), meant).service.code

    def declared_at(self, commit: str) -> Declared:
        return self._declared(commit)[2]

    def restart_file(self, tip: str, times: Mapping[str, str]) -> Changes:
        """Sets when each of these revisions was last restarted; "" for never."""
        path = control_path("Restart", self._root, self._cluster, self._key)
        file = self._declared(tip)[0].get(path)
        existing = file.read() if file else b""
        return restart_file(self._root, self._cluster, self._key, existing, times)

    def files(self, tip: str, earlier: str, meant: str = "") -> Changes:
        """Size, policy and routes stay as they are today: they are not part of a revision."""
        now, then = self.declared_at(tip).service, _meant(self.declared_at(earlier), meant).service
        restart = self.restart_file(tip, {then.code: then.stamps[-1].at if then.stamps else ""})
        if restart and now.code == then.code and now.split_percent is None:
            return restart
        return restart | self._code_files(tip, earlier, meant)

    def _code_files(self, tip: str, earlier: str, meant: str) -> Changes:
        files, repository, declared = self._declared(tip)
        earlier_files, _, wanted = self._declared(earlier)
        while wanted.service.pinned_to:  # or else each rollback would add a link to a chain
            earlier = wanted.service.pinned_to
            earlier_files, _, wanted = self._declared(earlier)
        pinnable, wanted = wanted.alone.service.code, _meant(wanted, meant)

        pin = control_path("Pin", self._root, self._cluster, self._key)
        unpinned: Changes = {pin: None} if pin in files else {}
        if self._does_only_this(tip, _changed(files, unpinned), repository, wanted):
            return unpinned
        may_edit = not (repository.built or self._shared)
        ways = _edits(files, repository, declared, earlier_files, wanted) if may_edit else ()
        for edited in filter(None, ways):
            changes = unpinned | edited
            # A link may lead out of the path, to a file that is anyone's.
            inside = all(PurePosixPath(path).is_relative_to(self._root) for path in edited)
            if inside and self._does_only_this(tip, _changed(files, changes), repository, wanted):
                return changes
        if wanted.service.code != pinnable:
            raise BadInput(
                f"cannot pin to {earlier[:10]}, which has a canary too: delete the canary"
            )
        spec = Pin(cluster=self._cluster, commit=self._ancestor(tip, earlier))
        return control_file(self._root, self._key, spec)

    def _ancestor(self, tip: str, commit: str) -> str:
        """Our cache, unlike the controller's, may hold a commit that a force-push dropped."""
        pending, seen = deque([tip]), {tip}
        while pending:
            if (each := pending.popleft()).startswith(commit):
                return each
            found = self._history.resolve(each)
            parents = set(found.parents if found else ()) - seen
            pending += parents
            seen |= parents
        raise BadInput(f"cannot pin to {commit[:10]}: it is not in the branch's history")

    def _declared(self, commit: str) -> tuple[Files, Repository, Declared]:
        if not (found := self._history.resolve(commit)):
            raise BadInput(f"the commit {commit[:10]} is not in the branch's history")
        files = self._history.files(found.id)
        repository = self._load(files, found.id)
        if self._key not in repository.services:
            repository.require_reached()
            cause = repository.broken.get(self._key) or next(
                iter(repository.problems), "it is not there"
            )
            raise BadInput(f"cannot read {self._key} at commit {commit[:10]}: {cause}")
        return files, repository, repository.services[self._key]

    def _does_only_this(self, tip: str, files: Files, before: Repository, wanted: Declared) -> bool:
        after = self._load(files, tip)
        config = {entry.key for entry in wanted.config.values()}

        def the_rest(
            repository: Repository,
        ) -> tuple[dict[ServiceKey, str], dict[ObjectKey, object]]:
            services = repository.services.items()
            return (
                {key: each.service.fingerprint for key, each in services if key != self._key},
                {key: each for key, each in repository.objects.items() if key not in config},
            )

        return (
            self._key in after.services
            and after.services[self._key].service.code == wanted.service.code
            and after.services[self._key].service.split_percent is None
            and len(after.problems) <= len(before.problems)
            and the_rest(after) == the_rest(before)
        )


def _meant(declared: Declared, revision: str) -> Declared:
    return declared.at(revision) if revision else declared.alone


def _edits(
    files: Files, repository: Repository, now: Declared, earlier: Files, then: Declared
) -> Iterator[Changes | None]:
    """The ways to try, the smallest first."""
    rest = list(_other_parts(repository, now, then))
    touched = (now.workload, then.workload, *(each for part in rest for each in part[:2]))
    if any(each and release_of(each) for each in touched):
        return  # what helm rendered is not the text of any file
    is_workload = compat.is_workload(now.entry.key) or compat.is_workload(then.entry.key)
    if is_workload and now.entry.key != then.entry.key:
        return  # their templates do not mean the same
    if now.base and not is_workload and (changes := _edited(files, earlier, rest)) is not None:
        yield _without(now.workload, files, changes)
    format_ = compat.format_of(now.entry.key)
    attempts, with_config = format_.revert_fields(then) if format_ else _own_fields(now, then)
    for fields in attempts:
        parts: list[_Part] = [(now.workload, then.workload, field) for field in fields]
        yield _edited(files, earlier, parts + rest if with_config else parts)


def _own_fields(now: Declared, then: Declared) -> RevertFields:
    """Roles keep today's sizes, unless those are in a ratio that the earlier code never had."""
    old, new = then.service.roles, now.service.roles
    if then.service.group or now.service.group:
        return _THE_GROUP
    if not (old or new):
        return _THE_TEMPLATE
    whole: list[tuple[str, ...]] = [("spec", each) for each in ("roles", "template", "replicas")]
    fields = ("template", "ports", "serves")
    each: list[tuple[str, ...]] = [("spec", "roles", name, x) for name in old for x in fields]
    return RevertFields([each] if in_ratio(old, new) else [whole])


def _without(entry: Entry, files: Files, changes: Changes) -> Changes | None:
    path = entry.document.path
    if not (file := files.get(path)) or file.link or is_encrypted(file.read()):
        return None
    index = read_documents(file.read(), path).index(entry.document)
    content = changes.get(path) or file.read()
    shorter = splice.removed(content, read_documents(content, path)[index])
    return None if shorter is None else changes | {path: shorter or None}


def _edited(files: Files, earlier: Files, parts: list[_Part]) -> Changes | None:
    """None if some part cannot be put back in its file."""
    changes: Changes = {}
    for current, old, field in parts:
        path, old_file = (current or old).document.path, earlier.get(old.document.path)
        file = files.get(path)
        if not old_file or (file and file.link):
            return None
        original = file.read() if file else b""
        if is_encrypted(original) or is_encrypted(old_file.read()):
            # An edit would break the file's MAC, and its values may be under another data key.
            if path != old.document.path:
                return None
            changes |= {path: old_file.read()} if original != old_file.read() else {}
            continue
        content = changes.get(path) or original
        restored: bytes | None
        if current:
            index = read_documents(original, path).index(current.document)
            restored = splice.restore(content, index, old.document, old_file.read(), field)
        else:
            restored = splice.appended(content, old.document, old_file.read())
        if restored is None:
            return None
        if restored != content:
            changes[path] = restored
    return changes


def _other_parts(repository: Repository, now: Declared, then: Declared) -> Iterator[_Part]:
    ports, old_ports = now.ports_entry or now.entry, then.ports_entry or then.entry
    if ports.key[:2] == old_ports.key[:2]:
        yield ports, old_ports, ("spec", "ports")
    if now.service.proxy != then.service.proxy:
        yield now.entry, then.entry, ("spec", "proxy")
    if now.service.warm_up != then.service.warm_up:
        yield now.entry, then.entry, ("spec", "warmUp")
    for old in then.config.values():
        if (current := repository.config.get(old.key)) is None:
            yield None, old, ()
        elif current.content != old.content:
            yield from ((current, old, (field,)) for field in ("data", "stringData", "binaryData"))


def _changed(files: Files, changes: Changes) -> Files:
    kept = {path: file for path, file in files.items() if path not in changes}
    return kept | {path: _file(content) for path, content in changes.items() if content is not None}


def _file(content: bytes) -> File:
    return File(digest(content.hex(), 40), len(content), lambda: content)
