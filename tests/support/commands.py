"""Runs the command line in this process, on a remote whose status branch the test writes."""

import io
import json
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

from reconciler.cli.main import main
from reconciler.core.objects import ServiceKey
from reconciler.git.clone import Clone
from reconciler.git.remote import Remote
from reconciler.repository.loader import Loader
from reconciler.rollout.gates import timestamp
from reconciler.rollout.progress import FormerRevision
from reconciler.status import commits
from reconciler.status.record import BRANCH, Address, Status
from reconciler.status.snapshot import StatusSnapshot
from tests.support.origin import Origin

SHOP = ServiceKey("shop", "shop")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def reconciler(*args, code=0):
    out, err, ended = io.StringIO(), io.StringIO(), 0
    argv = ["reconciler", *map(str, args)]
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exit_:
            ended = exit_.code or 0
    assert ended == code, out.getvalue() + err.getvalue()
    return Result(ended, out.getvalue(), err.getvalue())


def between_polls(*steps):
    """Gives the commands that poll a clock on which each pause takes the next step, and no time."""
    left, pauses = list(steps), []

    def sleep(seconds):
        pauses.append(seconds)
        left.pop(0)()

    clock = SimpleNamespace(sleep=sleep, monotonic=lambda: time.monotonic() + sum(pauses))
    return patch("reconciler.cli.polling.time", clock)


def service(image="app:v1", *, name="shop", container="", replicas=4, **spec):
    more = "".join(f"  {field}: {value}\n" for field, value in spec.items())
    return f"""\
apiVersion: reconciler.dev/v1beta1
kind: Service
metadata: {{name: {name}, namespace: shop}}
spec:
  replicas: {replicas}
{more}  template:
    spec:
      containers:
        - name: app
          image: {image}
""" + (f"          {container}\n" if container else "")


def policy(spec, name="careful"):
    head = "apiVersion: reconciler.dev/v1beta1\nkind: RolloutPolicy\n"
    return f"{head}metadata: {{name: {name}}}\nspec: {{{spec}}}\n"


def config(value, kind="ConfigMap"):
    field = "data" if kind == "ConfigMap" else "stringData"
    head = f"apiVersion: v1\nkind: {kind}\nmetadata: {{name: settings, namespace: shop}}\n"
    return f"{head}{field}:\n  MODE: {value}\n"


@dataclass(frozen=True)
class Pushed:
    commit: str
    revision: str

    def left(self, days_ago=0):
        return FormerRevision(self.revision, self.commit, time.time() - days_ago * 86400)


class Site(Origin):
    """A remote, with what a controller would have recorded."""

    def __init__(self, tmp_path, root=""):
        super().__init__(tmp_path)
        self.root, self.cache, self.clock = root, tmp_path / "cache", 1_800_000_000
        self.clone = Clone(Remote(self.url), tmp_path / "loop")

    def run(self, *args, code=0, url=None):
        return reconciler(*args, "--repo", url or self.url, "--cache", self.cache, code=code)

    def read(self, cluster="default", branch="main"):
        """The repository as that cluster's loop would read it."""
        tip = self.clone.fetch(branch).id
        return Loader(self.root, cluster, self.clone).load(self.clone.files(tip), tip)

    def release(self, files):
        commit = self.push(files)
        return Pushed(commit, self.read().services[SHOP].service.revision)

    def record(self, phase, of, stable=None, *, cluster="default", key=SHOP, **fields):
        """Each status is a minute after the last."""
        self.clock += 60
        stable = stable or (of if phase == "Healthy" else Pushed("", ""))
        status = Status(
            phase=phase,
            commit=of.commit,
            revision=of.revision,
            stable_revision=stable.revision,
            stable_commit=stable.commit,
            **{"time": timestamp(self.clock), "path": self.root, "message": "so it is", **fields},
        )
        self.submit({Address(cluster, key): [status.following(None)]})

    def submit(self, journals):
        def edits(tip):
            return commits.edits(journals, StatusSnapshot().at(self.clone, tip).read, skip_ci=True)

        return self.clone.update(BRANCH, edits)

    def changes(self, since, branch="main"):
        """The subjects of the commits after `since`, and the files that differ."""
        self.git("fetch", "origin")
        subjects = self.git("log", "--format=%s", f"{since}..origin/{branch}").splitlines()
        return subjects, self.git("diff", "--name-only", since, f"origin/{branch}").splitlines()


CODES = {
    "Healthy": 0,
    "Failed": 1,
    "Degraded": 1,
    "Invalid": 2,
    "Held": 3,
    "Superseded": 3,
    "Pending": 3,
}


class Pipeline(Site):
    def image(self, tag, **spec):
        return self.release({f"{self.root}/shop.yaml".lstrip("/"): service(f"app:{tag}", **spec)})

    def finds(self, commit, outcome, *flags, name="shop/shop", code=None):
        flags = ("--commit", getattr(commit, "commit", commit), "--timeout", "1ms", *flags)
        found = self.run("wait", name, "-o", "json", *flags, code=code or CODES[outcome]).json
        assert found["outcome"] == outcome, found
        return found["message"]
