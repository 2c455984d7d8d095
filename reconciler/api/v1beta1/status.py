"""The files on the status branch, whose `formatVersion` is 1. Keys are written in this order."""

from reconciler.api.codec import Stored
from reconciler.spec.schema import added

FORMAT_VERSION = 1


class FormerRevision(Stored):
    revision: str
    commit: str
    until: float


class Status(Stored):
    format_version: int = FORMAT_VERSION
    phase: str
    commit: str
    revision: str = ""
    stable_revision: str = ""
    stage: int = 0
    traffic: int = 0
    message: str = ""
    time: str = ""
    stages: int = 0
    gate: str = ""
    trouble: str = added("")
    replicas: int = 0
    new_replicas: int = 0
    old_replicas: int = 0
    new_pods: dict[str, int] = added({})
    old_pods: dict[str, int] = added({})
    peak_cpu: float = added(0)
    peak_memory_bytes: int = added(0)
    peak_gpus: float = added(0)
    images: tuple[str, ...] = ()
    revision_commit: str = added("")
    stable_commit: str = ""
    stable_since: float = 0
    recent: tuple[FormerRevision, ...] = ()
    restart: str = added("")
    git_revisions: dict[str, str] = added({})
    after_clusters: tuple[str, ...] = ()
    after_rollback: bool = added(False)
    fingerprint: str = added("")
    drains_by: str = added("")
    cut_off: int = added(0)
    failure: str = added("")
    order: str = ""
    branch: str = ""
    path: str = ""
    owner: str = ""
    cluster_id: str = added("")
    entry: str = ""


class TemplateRecord(Stored):
    name: str
    status: str
    message: str = ""
    replicas: int = 0
    images: tuple[str, ...] = ()
    pod_template_hash: str = ""


class AnalysisRecord(Stored):
    name: str
    phase: str
    message: str = ""
    required_for_completion: bool = False


class ExperimentStatus(Stored):
    format_version: int = FORMAT_VERSION
    phase: str
    message: str = ""
    commit: str = ""
    run: str = ""
    time: str = ""
    available_at: str = ""
    templates: tuple[TemplateRecord, ...] = ()
    analyses: tuple[AnalysisRecord, ...] = ()
    owner: str = ""
    cluster_id: str = added("")
    entry: str = ""


class ObjectStatus(Stored):
    format_version: int = FORMAT_VERSION
    phase: str
    message: str = ""
    waiting: bool = False
    commit: str = ""
    fingerprint: str = ""
    time: str = ""
    branch: str = ""
    path: str = ""
    owner: str = ""
    cluster_id: str = ""
    entry: str = ""


class PendingDeletion(Stored):
    format_version: int = FORMAT_VERSION
    branch: str = ""
    path: str = ""
    owner: str = ""
    of_services: int = 0
    of_all: int = 0
    waiting: dict[str, str] = {}
