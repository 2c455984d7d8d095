"""The second half of a load: joins the documents of many files into services and objects.

It indexes them by key, resolves each service, and checks what no single document can show, such
as collisions and cycles. A fault reaches only the services that depend on it.
"""

import graphlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from reconciler import compat
from reconciler.core import labels
from reconciler.core.errors import Invalid, Problem
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.declarations.entry import Contents, Entry, Find
from reconciler.declarations.service import Declared
from reconciler.renderers.base import Merger
from reconciler.repository.assembling.argo_rollouts import left_to_argo, templates_for_argo
from reconciler.repository.assembling.experiment_documents import experiments_in, is_experiment
from reconciler.repository.assembling.inference_pools import pool_conflicts, read_as_pools
from reconciler.repository.assembling.monitors import Monitors
from reconciler.repository.assembling.port_rules.check import port_conflicts
from reconciler.repository.assembling.successors import led_to_successors
from reconciler.repository.reading.entries import duplicate, is_template
from reconciler.repository.repository import Repository
from reconciler.repository.resolving.analyses import template_problems
from reconciler.repository.resolving.other_services import taken_by_services
from reconciler.repository.resolving.resolve import pinned
from reconciler.repository.resolving.restarts import restarted
from reconciler.repository.workloads import workloads
from reconciler.spec.controls import (
    FOLDERS,
    ApprovalDocument,
    ControlDocument,
    OrderDocument,
    PinDocument,
    RestartDocument,
    control_path,
)
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import fault

Resolve = Callable[[Entry, Find, Callable[[], list[str]]], Declared]
Earlier = Callable[[str], Repository | None]
Notices = Mapping[str | ObjectKey, Sequence[Problem]]  # by the file or object that they are about


def merged(files: Mapping[str, Contents], mergers: Sequence[Merger]) -> Mapping[str, Contents]:
    for merger in mergers:
        files = merger.files(files)
    return files


@dataclass(frozen=True)
class Assembler:
    """What it takes to assemble any of the files of one state."""

    root: str
    cluster: str | None
    resolve: Resolve
    earlier: Earlier
    mergers: Sequence[Merger]
    problems: tuple[Problem, ...]  # that concern every file

    def assembly(self, files: Mapping[str, Contents], elsewhere: Find) -> "Assembly":
        files = merged(files, self.mergers)
        if self.problems:
            files = {k: replace(v, problems=v.problems + self.problems) for k, v in files.items()}
        return Assembly(files, self.root, self.cluster, elsewhere, self.mergers)


class Assembly:
    def __init__(
        self,
        files: Mapping[str, Contents],
        root: str,
        cluster: str | None,
        elsewhere: Find = lambda _: None,  # what may be named, but is no part of the result
        mergers: Sequence[Merger] = (),
    ) -> None:
        files = left_to_argo(files)
        self.files, self.root, self.cluster, self.elsewhere = files, root, cluster, elsewhere
        self.problems = {problem for each in files.values() for problem in each.problems}
        self.index: dict[ObjectKey, Entry] = {}
        self.tainted: dict[ObjectKey, Problem] = {}
        self.unreadable = [each for each in files.values() if each.unreadable]
        self.services: dict[ServiceKey, Declared] = {}
        self.broken: dict[ServiceKey, Problem] = {}
        self.notices: Notices = {}
        self._mergers = mergers
        self._from_elsewhere: dict[ObjectKey, Entry] = {}

    def indexed(self) -> Find:
        for path, contents in self.files.items():
            for entry in contents.entries:
                self._index(path, entry, contents)
        return self.find

    def repository(self, resolve: Resolve, earlier: Earlier) -> Repository:
        self.indexed()
        self._add_services(resolve, earlier)
        for_argo = templates_for_argo(self.index)
        templates = [x for key, x in self.index.items() if is_template(key) and key not in for_argo]
        self.problems.update(template_problems(templates, self.find))
        monitors = Monitors(self.index.values())
        self.services = {key: monitors.noted_in(each) for key, each in self.services.items()}
        objects, declared = self._plain_objects(), self.services.values()
        led = led_to_successors(objects, self.index, declared, self.unreadable)
        self.problems.update(led.problems)
        objects = led.objects
        self._check_collisions(objects)
        for service, problem in port_conflicts(self.services.values(), objects.values()):
            self._break(service, problem)
        for service, problem in pool_conflicts(self.services.values(), objects):
            self._break(service, problem)
        self._check_order()
        taken = {*objects, *(key for each in self.services.values() for key in each.makes)}
        experiments = experiments_in(self.index.values(), self.find, taken)
        self.problems.update(experiments.problems)
        notices: dict[str | ObjectKey, list[Problem]]
        notices = {path: [*each.notices] for path, each in self.files.items() if each.notices}
        for key, notice in (*experiments.notices, *led.notices):
            notices.setdefault(key, []).append(notice)
        self.notices = notices
        sound = {key: each for key, each in self.services.items() if key not in self.broken}
        added = {key: made for each in sound.values() for key, made in each.objects.items()}
        return Repository(
            services=sound,
            objects={key: entry.document.value for key, entry in objects.items()} | added,
            config={key: e for key, e in objects.items() if key.kind in ("ConfigMap", "Secret")},
            broken=self.broken,
            experiments=experiments.sound,
            broken_experiments=experiments.broken,
            broken_files={path: e.problems[0] for path, e in self.files.items() if e.problems},
            problems=tuple(sorted(self.problems)),
            notices=tuple(chain.from_iterable(notices.values())),
        )

    def taken_from_elsewhere(self) -> Iterator[Problem]:
        for key, entry in self._from_elsewhere.items():
            yield entry.document.problem(f"{key} was taken from here")

    def _index(self, path: str, entry: Entry, contents: Contents) -> None:
        key = entry.key
        if key.group == labels.GROUP and key.kind in FOLDERS:
            self._check_folder(path, entry)
        elif key in self.index:
            self.tainted[key] = duplicate(entry, self.index[key])
            self.problems.add(self.tainted[key])
        else:
            self.index[key] = entry
            if contents.problems:
                self.tainted[key] = contents.problems[0]

    def _check_folder(self, path: str, entry: Entry) -> None:
        """CODEOWNERS guards paths, so an approval anywhere else must not count."""
        if isinstance(control := entry.model, ControlDocument):
            service = ServiceKey(entry.key.namespace, entry.key.name)
            proper = control_path(entry.key.kind, self.root, control.spec.cluster, service)
            if path != proper:
                self.problems.add(entry.document.problem(f"this counts only in {proper}; move it"))

    def find(self, key: ObjectKey) -> Entry | None:
        if key in self.tainted:
            raise Invalid(self.tainted[key])
        if key in self.index:
            return self.index[key]
        # Going on without something that may be in an unreadable file would be a guess.
        for contents in self.unreadable:
            if _may_declare(contents.unreadable, key):
                raise Invalid(contents.problems[0])
        if found := self.elsewhere(key):
            self._from_elsewhere[key] = found
        return found

    def _add_services(self, resolve: Resolve, earlier: Earlier) -> None:
        finds = {}
        for each in compat.FORMATS:
            finds[each], problems = each.lookup(self.index.values(), self.unreadable, self.find)
            self.problems.update(problems)
        referring = []  # they come last, so that a name which is taken is their fault
        for key, entry in self.index.items():
            service = ServiceKey(key.namespace, key.name)
            if not (format_ := compat.format_of(key)):
                if (key.group, key.kind) == (labels.GROUP, "Service"):
                    self._add_service(service, entry, self.find, resolve, earlier)
            elif not format_.is_workload:
                referring.append((format_, entry))
            elif ours := self.index.get(ObjectKey(labels.GROUP, "Service", *service)):
                self._break(service, duplicate(entry, ours))
            else:
                self._add_service(service, entry, finds[format_], resolve, earlier)
        for format_, entry in referring:
            if not (named := format_.service_of(entry)):
                continue
            if other := self.services.get(named):
                message = f"{named} is also declared at {other.entry.document.place()}; remove one"
                self._break(named, fault(entry.document, format_.service_field, message))
            else:
                self._add_service(named, entry, finds[format_], resolve, earlier)

    def _add_service(
        self, key: ServiceKey, entry: Entry, find: Find, resolve: Resolve, earlier: Earlier
    ) -> None:
        try:
            self.find(entry.key)
            declared = resolve(entry, find, self._policy_names)
            approval, order, pin, restart = (self._control(kind, key) for kind in FOLDERS)
            if pin:
                declared = self._pinned(declared, pin, earlier)
            if restart:
                declared = restarted(declared, restart.model_as(RestartDocument).spec.stamps)
                declared = replace(declared, sources=declared.sources | {restart.document.path})
            if approval or order:
                approved = approval.model_as(ApprovalDocument).spec if approval else None
                ordered = order.model_as(OrderDocument).spec if order else None
                declared = replace(declared, approval=approved, order=ordered)
            self.services[key] = declared
        except Invalid as error:
            self._break(key, *error.problems)

    def _break(self, key: ServiceKey, *problems: Problem) -> None:
        self.problems.update(problems)
        self.broken.setdefault(key, problems[0])

    def _policy_names(self) -> list[str]:
        return [key.name for key in self.index if key.kind == "RolloutPolicy"]

    def _control(self, kind: str, service: ServiceKey) -> Entry | None:
        if not self.cluster:
            return None
        if not (contents := self.files.get(control_path(kind, self.root, self.cluster, service))):
            return None
        if contents.problems:
            raise Invalid(*contents.problems)
        wanted = ObjectKey(labels.GROUP, kind, *service)
        matches = [
            each
            for each in contents.entries
            if each.key == wanted and each.model_as(ControlDocument).spec.cluster == self.cluster
        ]
        if len(matches) > 1:
            raise Invalid(duplicate(matches[1], matches[0]))
        return next(iter(matches), None)

    def _pinned(self, declared: Declared, pin: Entry, earlier: Earlier) -> Declared:
        commit, key = pin.model_as(PinDocument).spec.commit, declared.service.key
        repository = earlier(commit)
        if not (repository and key in repository.services):
            for unfetched in repository.unfetched if repository else ():
                problem = fault(pin.document, ("spec", "commit"), f"at {commit[:10]}, {unfetched}")
                raise Invalid(replace(problem, fetch=unfetched.fetch))
            cause = f"has no valid {key}" if repository else "is not in this repository's history"
            message = f"{commit[:10]} {cause}; name another commit, or delete this file"
            raise Invalid(fault(pin.document, ("spec", "commit"), message))
        result = pinned(declared, repository.services[key], commit)
        return replace(result, sources=declared.sources | {pin.document.path})

    def _plain_objects(self) -> dict[ObjectKey, Entry]:
        known = [*self.index, *(each.workload.key for each in self.services.values())]
        withheld = {*self.tainted, *workloads(known, self.files.values())}
        sound = {each.entry for each in self.services.values()}
        for format_ in compat.FORMATS:
            withheld |= format_.withheld(known, self.files.values(), sound)
        withheld.update(filter(is_experiment, known))
        withheld |= taken_by_services(known, self.files.values())
        withheld |= read_as_pools(self.index, self.files.values())
        withheld |= set(filter(is_template, known)) - templates_for_argo(self.index)
        for merger in self._mergers:
            withheld |= set(merger.withheld(self.index, withheld))
        return {
            key: entry
            for key, entry in self.index.items()
            if key.group != labels.GROUP and key not in withheld
        }

    def _check_collisions(self, objects: dict[ObjectKey, Entry]) -> None:
        makers: dict[ObjectKey, ServiceKey] = {}
        for key, declared in self.services.items():
            for made in declared.makes:
                if other := objects.pop(made, None):
                    advice = (
                        "remove it, or name it with `ref`" if "Route" in made.kind else "remove it"
                    )
                    message = f"the service {key} makes {made} itself; {advice}"
                    self._break(key, fault(other.document, ("metadata", "name"), message))
                elif makers.setdefault(made, key) != key:
                    message = f"{makers[made]} makes {made} too; rename one of the two services"
                    self._break(key, fault(declared.entry.document, ("metadata", "name"), message))

    def _is_declared(self, service: ServiceKey) -> bool:
        if service in self.services or service in self.broken:
            return True
        try:
            return bool(self.find(ObjectKey(labels.GROUP, "Service", *service)))
        except Invalid:
            return True  # broken, which holds only a rollout of those that wait for it

    def _check_order(self) -> None:
        known = {*self.services, *self.broken}
        graph: dict[ServiceKey, set[ServiceKey]] = {}
        for key, declared in self.services.items():
            for index, after in enumerate(declared.service.after):
                if after.service and self._is_declared(after.awaited(key)):
                    graph.setdefault(key, set()).add(after.awaited(key))
                elif after.service:
                    missing = str(after.awaited(key))
                    message = f"there is no service {missing}; {suggest(missing, map(str, known))}"
                    self._break(
                        key, fault(declared.entry.document, ("spec", "after", index), message)
                    )
        while cycle := _cycle(graph):
            message = f"this is a cycle: {' waits for '.join(map(str, cycle))}; remove one of them"
            for key in cycle[1:]:
                self._break(
                    key, fault(self.services[key].entry.document, ("spec", "after"), message)
                )
                del graph[key]


def _may_declare(text: bytes, key: ObjectKey) -> bool:
    """Most services look for something that is absent, such as an override of their policy.

    Without this search, any unreadable file would freeze them all.
    """
    name = rb"""name["']?\s*:\s*["']?%b(?![-.\w])""" % re.escape(key.name).encode()
    return key.kind.encode() in text and bool(re.search(name, text))


def _cycle(graph: Mapping[ServiceKey, set[ServiceKey]]) -> list[ServiceKey]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []
