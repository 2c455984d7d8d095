"""The sandbox's temporary folder: all that its processes know of one another."""

import json
from pathlib import Path

from reconciler.sandbox.api import SandboxApi

# All are administrators. They differ so that the audit log tells their writes apart.
USERS = ("admin", "reconciler", "control-plane", "node", "add-ons")


class SandboxFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.authority = path / "ca.crt"
        self.server_certificate = path / "server.crt"
        self.server_key = path / "server.key"
        self.signing_key = path / "service-accounts.key"
        self.tokens = path / "tokens.csv"
        self.egress_config = path / "egress.json"
        self.logs = path / "logs"
        self.audit_log = self.logs / "audit.jsonl"

    def kubeconfig(self, user: str) -> Path:
        if user not in USERS:
            raise ValueError(f"The sandbox has no user {user!r}. It has {', '.join(USERS)}.")
        return self.path / f"{user}.kubeconfig"

    def api(self, user: str) -> SandboxApi:
        config = json.loads(self.kubeconfig(user).read_text())
        server = config["clusters"][0]["cluster"]["server"]
        return SandboxApi(server, self.authority, config["users"][0]["user"]["token"])

    def volume(self, name: str) -> Path:
        """The files of a PersistentVolume."""
        return self.path / "volumes" / name

    def host_path(self, node: str, path: str) -> Path:
        """What stands in for `path` on a node. The API server refuses a path with `..`."""
        return self.path / "nodes" / node / path.lstrip("/")

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"
