"""Each field of our kinds: what it reads, and where and how it complains. `^` marks the place."""

import pytest

from reconciler.routers import REF_KINDS
from tests.support.documents import SHOP, control, load, policy, resolved, routed, valid

TEMPLATE = "template: {spec: {containers: [{name: app, image: app}]}}"
PORTS = "ports: [{port: 80}]"
REVISION, COMMIT = "revision: abcdef0123", "commit: abcdef0"

SERVICE = [
    ("^replica: 3", "spec.replica: unknown field; did you mean 'replicas'?"),
    ("^replicas: -1", "greater than or equal to 0"),
    ("^replicas: 10001", "less than or equal to 10000"),
    ("^replicas: 1.5", "whole number"),
    ("^replicas: true", "whole number"),
    ("^policy: progresive", "did you mean 'progressive'?"),
    ("adopt: {from: {^kind: Rollout, name: shop}}", "Deployment"),
    ("adopt: {^form: {kind: Deployment, name: shop}}", "from"),
    ("^adopt: 1", "true or false"),
    ("^ports: {port: 80}", "must be a list"),
    ("ports: [^80]", "must be a mapping"),
    ("ports: [^{name: http}]", "spec.ports[0].port: is required"),
    ("ports: [{^port: 65536}]", "65535"),
    ("ports: [{port: 80, ^targetport: 1}]", "did you mean 'targetPort'?"),
    ("ports: [{port: 80, ^targetPort: 0}]", "from 1 to 65535"),
    ("ports: [{port: 80, ^targetPort: a-very-long-port-name}]", "at most 15"),
    ("ports: [{port: 80, ^name: HTTP}]", "lower-case"),
    ("ports: [{port: 80, ^protocol: http}]", "choose from SCTP, TCP, UDP"),
    ("ports: [{port: 80, ^appProtocol: 2}]", "put it in quotes"),
    ("ports: [{name: a, port: 80}, ^{port: 81}]", "needs a name"),
    ("ports: [{name: a, port: 80}, {name: b, ^port: 80}]", "listed twice"),
    ("routes: [^{gateway: {name: web}}]", "add it to spec.ports"),
    ("after: [^{for: 1h}]", "either a service, or a cluster"),
    ("after: [^{service: shpo}]", "did you mean 'shop/shop'?"),
    ("after: [{cluster: a, ^for: 10}]", "needs a unit"),
    ("after: [{service: a, ^namespace: A}]", "lower-case"),
    ("workloadRef: {name: a, ^kind: CronJob}", "choose from DaemonSet, Deployment"),
]
ROUTE = [
    ("^{hosts: [a.test]}", "needs a gateway"),
    ("{gateway: {name: a}, ^port: grpc}", "needs port grpc"),
    ("{gateway: {name: a, ^section: b}}", "did you mean 'sectionName'?"),
    ("{gateway: {name: a}, hosts: [^'https://a.test']}", "no scheme"),
    ("{gateway: {name: a}, hosts: [^'*']}", "leave hosts out"),
    (f"{{gateway: {{name: a}}, ^hosts: [{'a, ' * 17}]}}", "at most 16"),
    ("{gateway: {name: a}, options: {^timeout: 1s}}", "no such option"),
    ("{^router: isto}", "did you mean 'istio'?"),
    ("^{router: istio, gateway: {name: a}}", "needs hosts"),
    ("{router: istio, hosts: [a], gateway: {name: a, ^sectionName: b}}", "has none"),
    ("{router: istio, options: {^traficPolicy: {}}}", "did you mean 'trafficPolicy'?"),
    ("{ref: {^kind: Mapping, name: a}}", ", ".join(sorted(REF_KINDS))),
    ("{^ref: {kind: HTTPRoute, name: a}, hosts: [a]}", "remove router, gateway, hosts"),
]
POLICY = [
    ("^strategy: resourceUtl", "did you mean 'resourceUtil'?"),
    ("^surge: 0%", "use resourceUtil"),
    ("^surge: 0.1", "a percentage such as 10%"),
    ("^rollbackSurge: -1", "whole number of pods"),
    ("^drain: 5", "write 5s"),
    ("^progressDeadline: 0s", "longer than 0s"),
    ("^progress_deadline: 1m", "did you mean 'progressDeadline'?"),
    ("^onFailure: ignore", "is unknown"),
    ("strategy: recreate, ^stages: [{traffic: 1}]", "has no stages"),
    (f"^stages: [{'{traffic: 1}, ' * 101}]", "has more than 100 items"),
    ("stages: [^{pause: 1m}]", "needs traffic or replicas"),
    ("stages: [{^traffic: 101}]", "less than or equal to 100"),
    ("stages: [{^traffic: 0.5}]", "whole number"),
    ("stages: [{^replicas: half}]", "percentage"),
    ("stages: [{traffic: 1, ^pause: true}]", "duration"),
    ("stages: [{traffic: 1, ^aproval: true}]", "did you mean 'approval'?"),
    ("stages: [{traffic: 1, ^approval: me}]", "true or false"),
    ("after: [{^service: db}]", "belongs in the Service"),
    ("freeze: [^{reason: why}]", "needs days, dates or hours"),
    ("freeze: [{days: [^Fryday]}]", "did you mean 'Friday'?"),
    ("freeze: [{^hours: 9:00-9:00}]", "two different times"),
    ("freeze: [{^hours: 9:00-25:00}]", "two different times"),
    ("freeze: [{dates: [^01/02/2027]}]", "such as 2027-01-01"),
    ("freeze: [{dates: [^2027-01-01..]}]", "such as 2027-01-01"),
    ("freeze: [{dates: [^2027-W01]}]", "such as 2027-01-01"),
    ("freeze: [{dates: [^2027-02-30]}]", "range"),
    ("freeze: [{dates: [^2027-01-02..2027-01-01]}]", "ends before"),
    ("freeze: [{days: [mon], ^timeZone: localtime}]", "not a time zone"),
]
CASES = [
    *(("Service", f"{TEMPLATE}, {spec}", words) for spec, words in SERVICE),
    *(("Service", f"{TEMPLATE}, {PORTS}, routes: [{route}]", words) for route, words in ROUTE),
    ("Service", "^workloadRef: {name: gone}", "has no Deployment shop/gone"),
    ("Service", "template: {spec: {containers: [{name: a, ^imag: a}]}}", "did you mean `image`"),
    *(("RolloutPolicy", spec, words) for spec, words in POLICY),
    ("Approval", f"{COMMIT}, stage: 1, ^revision: abcdef0", "10 hexadecimal digits"),
    ("Approval", f"{COMMIT}, {REVISION}, ^stage: -1", "greater than or equal to 0"),
    ("Approval", f"{REVISION}, stage: 1, ^commit: main", "at least 7"),
    ("Order", "^action: stop", "abort, pause, resume, retry, suspend"),
    ("Order", "action: pause, ^at: 1", "put it in quotes"),
    ("Order", "action: pause, ^by: [a]", "must be text"),
    ("Order", "action: pause, ^reasn: a", "did you mean 'reason'?"),
    ("Pin", "^commit: 1234567", "put it in quotes"),
    ("Pin", f"{COMMIT}, ^cluster: A", "lower-case"),
]


def complaint(marked, kind="Service"):
    path = f"{kind.lower()}s/default/shop/shop.yaml"
    (found,) = load({path: marked.replace("^", "")}, cluster=None).problems
    lines = marked[: marked.index("^")].split("\n")
    assert str(found.place) == f"{path}:{len(lines)}:{len(lines[-1]) + 1}"
    return found.message


def written(kind, spec):
    head = f"apiVersion: reconciler.dev/v1beta1\nkind: {kind}\n"
    return f"{head}metadata: {{name: shop, namespace: shop}}\nspec: {{{spec}}}\n"


@pytest.mark.parametrize(("kind", "spec", "words"), CASES, ids=lambda each: each[-40:])
def test_a_wrong_field_is_explained_at_its_place(kind, spec, words):
    assert words in complaint(written(kind, spec), kind)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("apiVersion: reconciler.dev/v1beta1", "^apiVersion: v1", "must be reconciler.dev/v1beta1"),
        ("kind: Service", "^kind: Servce", "did you mean 'Service'?"),
        ("name: shop", "^name: 1shop", "a letter first"),
        ("name: shop", f"^name: {'a' * 64}", "up to 63"),
        ("namespace: shop", "^namespace: [a]", "must be text"),
        ("namespace: shop", "labels: {^tier: 1}", "put it in quotes"),
        ("namespace: shop", "labels: {^reconciler.dev/revision: a}", "set by the controller"),
        (f"spec: {{{TEMPLATE}}}", "^spec: {}", "exactly one of template, workloadRef and roles"),
    ],
)
def test_a_wrong_heading_is_explained_at_its_place(right, wrong, words):
    assert words in complaint(written("Service", TEMPLATE).replace(right, wrong))


def test_an_order_to_abort_names_its_revision():
    marked = written("Order", "action: Abort").replace("spec", "^spec")
    assert complaint(marked, "Order") == "spec.revision: is required to abort"


def test_values_are_read_as_people_write_them():
    ports = [{"port": "80", "targetPort": "8080", "protocol": "tcp"}]
    route = {"gateway": {"name": "web"}, "hosts": ["Shop.Test"]}
    stages = [{"traffic": "10 %", "pause": "1H 30m"}, {"traffic": "50", "approval": None}]
    careful = policy(strategy="RESOURCEUTIL", surge="10 %", onFailure="None", stages=stages)
    stored = resolved([routed(route, ports=ports, replicas="10", policy="careful"), careful]).stored
    assert (stored["replicas"], stored["routes"][0]["hosts"]) == (10, ["shop.test"])
    assert stored["ports"] == [{"port": 80, "targetPort": 8080, "protocol": "TCP"}]
    ungated = {"baseline": False, "mirror": 0, "analysis": [], "approval": False}
    assert stored["policy"] == {
        "strategy": "resourceUtil",
        "surge": "10%",
        "drain": "5s",
        "progressDeadline": "10m",
        "onFailure": "none",
        "rollback": "automatic",
        "approveAfterRollback": False,
        "onNewRevision": "supersede",
        "baselineMode": "OLD",
        "analysis": [],
        "onInconclusive": "hold",
        "freeze": [],
        "after": [],
        "stages": [
            {"traffic": 10, "pause": "1h30m", **ungated},
            {"traffic": 50, "pause": "0s", **ungated},
        ],
    }


def test_controls_count_for_their_own_cluster():
    approval = control("Approval", cluster="eu", revision="ABCDEF0123", stage="2", commit="ABCDEF0")
    files = {
        "shop.yaml": routed(),
        "approvals/eu/shop/shop.yaml": approval,
        "orders/default/shop/shop.yaml": control("Order", action="PAUSE"),
    }
    eu, default = (valid(files, cluster=name).services[SHOP] for name in ("eu", "default"))
    found = eu.approval
    assert (found.revision, found.stage, found.commit) == ("abcdef0123", 2, "abcdef0")
    assert (eu.order, default.approval, default.order.action) == (None, None, "pause")
