"""What one controller is told when it starts."""

from dataclasses import dataclass
from pathlib import Path

from reconciler.controller.shard import Shard
from reconciler.git.remote import Remote


@dataclass(frozen=True)
class Settings:
    source: Remote
    status: Remote
    cache: Path
    owner: str  # empty until it is known, unless --owner gives it
    branch: str | None = None
    path: str = ""
    cluster: str = "default"
    shard: Shard = Shard()  # noqa: RUF009 (a tuple)
    namespaces: tuple[str, ...] = ()  # none for the whole cluster
    interval: float = 5
    fetch_timeout: float = 60  # for a remote chart or base
    once: bool = False
    kubeconfig: Path | None = None
    context: str | None = None
    lease_namespace: str = "default"
    activator_namespace: str = ""  # of the activators' Leases; empty for `lease_namespace`
    allow_empty: bool = False
    skip_ci: bool = True
    allowed_signers: Path | None = None
    listen: tuple[str, int] | None = None
    webhook_secret: Path | None = None
    cluster_id: str = ""  # known once it leads
    owner_is_guess: bool = False
    former_guesses: tuple[str, ...] = ()
    seen_commit: str = ""  # by which a remote that has moved is recognised

    def reaches(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    @property
    def activators_home(self) -> str:
        return self.activator_namespace or self.lease_namespace

    @property
    def writer(self) -> str:
        """Names the files on the status branch that are this controller's alone."""
        part = f"@{min(self.namespaces)}" if self.namespaces else ""
        return self.shard.name_after(self.owner) + part

    def has_replaced(self, writer: str) -> bool:
        """Whether that controller had some of our work, so that it cannot be running any more."""
        name, _, namespace = writer.partition("@")
        if name.partition(".")[0] in self.former_guesses:
            return True
        if writer == self.writer or not (shard := Shard.named(name, self.owner)):
            return False
        overlaps = not namespace or self.reaches(namespace)
        return overlaps and (shard == self.shard or shard.of != self.shard.of)
