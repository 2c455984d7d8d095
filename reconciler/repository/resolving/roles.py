"""Checks a service's roles, and settles the ports of each and which of them serve."""

from collections.abc import Iterator

from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest
from reconciler.declarations.entry import Entry
from reconciler.render.entrance import target
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.resolved import containers
from reconciler.spec.roles import Roles
from reconciler.spec.schema import Location, fault
from reconciler.spec.service import Port, Role, ServiceDocument

Faults = Iterator[tuple[Location, str]]


def resolve_roles(entry: Entry) -> dict[str, Role]:
    """In the order of their names, which is the only one that the cluster keeps."""
    body = entry.model_as(ServiceDocument).spec
    checked = {name: check_pod_template(x.template) for name, x in sorted(body.roles.items())}
    in_templates = (
        (("roles", name, "template", *at), text)
        for name, (_, faults) in checked.items()
        for at, text in faults
    )
    _refuse(entry, in_templates)
    templates = {name: template for name, (template, _) in checked.items()}
    listening = {
        name for name, pod in templates.items() if any(_declares(pod, x) for x in body.ports)
    }
    roles = {}
    for name, template in templates.items():
        written = body.roles[name]
        by_default = name in listening or not listening
        roles[name] = Role.model_construct(
            replicas=written.replicas,
            template=template,
            ports=_ports_in(template) if written.ports is None else written.ports,
            serves=by_default if written.serves is None else written.serves,
        )
    if roles:
        _refuse(entry, _unreachable(roles, body.roles, body.ports))
    return roles


def _refuse(entry: Entry, faults: Faults) -> None:
    if problems := [fault(entry.document, ("spec", *at), text) for at, text in faults]:
        raise Invalid(*problems)


def _declared(template: Manifest) -> list[Manifest]:
    return [port for each in containers(template) for port in each.get("ports", [])]


def _declares(template: Manifest, port: Port) -> bool:
    return any(target(port) in (x["containerPort"], x.get("name")) for x in _declared(template))


def _ports_in(template: Manifest) -> tuple[Port, ...]:
    found: dict[tuple[int, str], Port] = {}
    for each in _declared(template):
        number, protocol = each["containerPort"], each.get("protocol", "TCP")
        name = each.get("name")
        if not name or any(port.name == name for port in found.values()):
            name = f"{protocol.lower()}-{number}"
        port = Port.model_construct(name=name, port=number, protocol=protocol)
        found.setdefault((number, protocol), port)
    return tuple(found.values())


def _unreachable(roles: Roles, written: Roles, ports: tuple[Port, ...]) -> Faults:
    """A Service sends a port's requests to every pod that it selects."""
    serving = {name: role for name, role in roles.items() if role.serves}
    if ports and not serving:
        yield ("roles",), "no role serves the service's ports; give one `serves: true`"
    for port in ports:
        if isinstance(target(port), int) and any(
            _declares(each.template, port) for each in serving.values()
        ):
            for name, role in serving.items():
                if written[name].serves is None and not _declares(role.template, port):
                    advice = "declare it in a container, name the targetPort, or set `serves`"
                    yield ("roles", name), f"would get requests for port {target(port)}; {advice}"
    for name, role in roles.items():
        for index, port in enumerate(role.ports or ()):
            if isinstance(target(port), str) and not _declares(role.template, port):
                at = ("roles", name, "ports", index, "targetPort")
                yield at, f"no container of the role has a port called {target(port)!r}"
