"""A chart's or an overlay's StatefulSet, DaemonSet or LeaderWorkerSet, under `workloadRef`."""

import pytest

from reconciler.plan.in_place import impossible_changes
from reconciler.repository.settled import settled_manifests
from tests.renderers.test_helm import chart
from tests.support.documents import SHOP, document, problem, text, valid
from tests.support.leader_worker_sets import NAME, WORKER_INDEX
from tests.support.programs import HELM, KUSTOMIZE, programs
from tests.support.workloads import APP, KINDS, autoscaler, reader, workload

pytestmark = [pytest.mark.program, pytest.mark.slow]

DATABASE = """\
{{- define "labels" }}{app: work, helm.sh/chart: "db-{{ .Chart.Version }}"}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: work, labels: {{ template "labels" . }}}
data: {db.conf: {{ .Values.conf | default "" | quote }}}
---
apiVersion: v1
kind: Service
metadata: {name: peers, annotations: null}
spec: {clusterIP: None, selector: {app: work}, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {selector: {app: work}, ports: [{name: sql, port: 5432, targetPort: sql, nodePort: null}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: work
  labels: {{ template "labels" . }}
  annotations:
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: ""
  updateStrategy: {type: RollingUpdate, rollingUpdate: {}}
  persistentVolumeClaimRetentionPolicy:
  selector: {matchLabels: {app: work}, matchExpressions: null}
  template:
    metadata:
      labels: {app: work}
      annotations: {checksum/config: {{ .Values.conf | default "" | sha256sum | quote }}}
    spec:
      affinity: {podAffinity: null, nodeAffinity: null}
      initContainers:
      containers:
        - name: db
          image: db:1
          ports: [{name: sql, containerPort: 5432}]
          resources: {limits: {}, requests: {}}
          volumeMounts: [{name: data, mountPath: /data}, {name: conf, mountPath: /conf}]
      volumes: [{name: conf, configMap: {name: work}}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        annotations:
        labels: {{ if .Values.labelClaims }}{{ template "labels" . }}{{ end }}
      spec:
        accessModes: ["ReadWriteOnce"]
        storageClassName:
        selector:
        resources: {requests: {storage: "8Gi"}}
"""


@pytest.fixture(autouse=True)
def on_path(monkeypatch):
    folders = (programs(each) for each in (HELM, KUSTOMIZE))
    monkeypatch.setenv("PATH", ":".join(map(str, folders)))


def database(version="1.0.0", **values):
    more = {"chart/Chart.yaml": f"apiVersion: v2\nname: db\nversion: {version}\n"}
    return valid(chart(DATABASE, more | {"shop.yaml": reader("StatefulSet")}, values=values))


def revision(repository):
    return repository.services[SHOP].service.revision


def test_a_charts_database_keeps_its_services_and_takes_a_new_version_of_the_chart():
    first, second = database(), database("1.1.0")
    selectors = [x["spec"]["selector"] for x in settled_manifests(first) if x["kind"] == "Service"]
    assert selectors == [APP, APP]
    assert revision(first) == revision(second) != revision(database(conf="x"))
    assert not list(impossible_changes(first, second))


def test_a_version_label_in_a_claim_template_is_an_immutable_change():
    (found,) = impossible_changes(*(database(x, labelClaims=True) for x in ("1.0.0", "1.1.0")))
    assert "volumeClaimTemplates cannot be changed" in found.message


def test_a_charts_client_service_can_be_put_under_the_gates():
    ours = reader("StatefulSet", ports=[{"name": "sql", "port": 5432}], otherServices=["shop"])
    made = settled_manifests(valid(chart(DATABASE, {"shop.yaml": ours})))
    found = {x["metadata"]["name"]: x["spec"]["selector"] for x in made if x["kind"] == "Service"}
    assert found["peers"] == APP != found["shop"]


@pytest.mark.parametrize("kind", ["StatefulSet", "LeaderWorkerSet"])
def test_a_charts_autoscaler_is_led_to_the_service_or_refused(kind):
    printed = text([workload(kind), autoscaler(kind)])
    found = valid(chart(printed, {"shop.yaml": reader(kind, autoscaling={"class": "hpa"})}))
    (scaler,) = found.objects.values()
    assert scaler["spec"]["scaleTargetRef"]["kind"] == "ServiceRollout"
    assert "sizes this workload" in problem(chart(printed, {"shop.yaml": reader(kind)}))


def test_a_charts_service_follows_the_leaders_and_is_refused_if_it_has_workers_too():
    def files(**selector):
        spec = {"selector": {NAME: "work", **selector}, "ports": [{"port": 80}]}
        printed = [workload("LeaderWorkerSet"), document("v1", "Service", "front", spec=spec)]
        return chart(text(printed), {"shop.yaml": reader("LeaderWorkerSet")})

    assert len(valid(files(**{WORKER_INDEX: "0"})).services[SHOP].service.other_services) == 1
    assert "selects the workers of" in problem(files())


FOLLOWING = """\
nameReference:
  - kind: %s
    fieldSpecs: [{group: reconciler.dev, kind: Service, path: spec/workloadRef/name}]
"""


def overlay(kind, container=(), **fields):
    top = {"resources": ["all.yaml"], "namespace": "shop", **fields}
    documents = [workload(kind, container=container), reader(kind)]
    return {"kustomization.yaml": top, "all.yaml": documents, "names.yaml": FOLLOWING % kind}


@pytest.mark.parametrize("kind", KINDS)
def test_a_name_prefix_needs_a_name_reference_and_the_error_says_so(kind):
    assert f"renamed {kind} shop/work to prod-work" in problem(overlay(kind, namePrefix="prod-"))
    found = valid(overlay(kind, namePrefix="prod-", configurations=["names.yaml"]))
    (declared,) = found.services.values()
    assert (declared.workload.key.name, found.objects) == ("prod-work", {})


@pytest.mark.parametrize("kind", KINDS)
def test_a_generated_config_map_rolls_with_the_code(kind):
    def files(value, **fields):
        generator = [{"name": "settings", "namespace": "shop", "literals": [f"A={value}"]}]
        reads = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
        return overlay(kind, reads, configMapGenerator=generator, **fields)

    fields = {}
    if kind == "LeaderWorkerSet":  # which Kustomize does not know
        assert "leaderTemplate: Kustomize renamed ConfigMap" in problem(files(1))
        fields = {"generatorOptions": {"disableNameSuffixHash": True}}
    first, second = (valid(files(each, **fields)) for each in (1, 2))
    assert len(first.services[SHOP].config) == 1
    assert revision(first) != revision(second)
