"""Names of the objects that we make. They are stored, so these rules never change."""

from functools import lru_cache

from reconciler.core.objects import digest

_LABEL_LENGTH = 63
_SUBDOMAIN_LENGTH = 253
_BASELINE, _VARIANT = "base", "test"  # which no hash starts with

REVISION_PATTERN = f"(?:[0-9a-f]{{4}}|{_BASELINE}|{_VARIANT})[0-9a-f]{{6}}"


def suffixed(name: str, suffix: str, limit: int = _LABEL_LENGTH) -> str:
    """`name-suffix`. A name that is too long ends in its own hash, so it stays distinct."""
    room = limit - len(suffix) - 1
    if len(name) > room:
        name = f"{name[: room - 7].rstrip('-.')}-{digest(name, 6)}"
    return f"{name}-{suffix}"


def revision_name(service: str, revision: str) -> str:
    """The name of a revision's Deployment and of its Service."""
    return suffixed(service, revision)


def part_name(revision: str, role: str) -> str:
    """Stands for a revision in the names of one role's objects."""
    return f"{revision}-{role}" if role else revision


def picker_name(service: str, revision: str) -> str:
    """The name of the Deployment and the Service of a revision's endpoint picker."""
    return suffixed(service, f"{revision}-picker")


def tag_name(service: str, tag: str) -> str:
    """The name of a tag's Service and route, and the start of its host."""
    return f"{tag}-{service}"


@lru_cache(maxsize=4096)
def baseline_revision(stable: str, canary: str) -> str:
    """Stands for a fresh copy of the stable revision, wherever revisions are named."""
    return _BASELINE + digest([stable, canary], 6)


def variant_revision(experiment: str, template: str) -> str:
    """Likewise for one template of a stage's experiment."""
    return _VARIANT + digest([experiment, template], 6)


def is_baseline(revision: str) -> bool:
    return revision.startswith(_BASELINE)


def is_variant(revision: str) -> bool:
    return revision.startswith(_VARIANT)


def ledger_name(service: str) -> str:
    """The Secret in which a service's `restartOn` keeps its hashes."""
    return f"{service}.restarts.reconciler.dev"


def config_copy_name(service: str, revision: str, original: str) -> str:
    return suffixed(original, revision_name(service, revision), _SUBDOMAIN_LENGTH)


def job_receipt_name(job: str) -> str:
    return suffixed(job, "job-receipt", _SUBDOMAIN_LENGTH)
