"""Stands between a controller and its servers, and sends it SIGKILL at chosen writes."""

import json
import os
import signal
import threading
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from tests.faults.promises import weights_of
from tests.support.api_proxy import ApiProxy
from tests.support.project import STATUS
from tests.support.waiting import eventually

# A plain object's health shares a commit with the service's status or not, as the timing goes.
COUNTED_PATHS = ":(exclude,glob)**/objects/**"

# Tells of a push by the controller, and waits for the word to go on.
_HOOK = """
read old new ref
case "$ref {only}" in refs/heads/reconciler/*" committed") ;; *) exit 0 ;; esac
case $old in *[!0]*) had=$(git rev-list --count $old -- "{paths}") ;; *) had=0 ;; esac
mkfifo "{folder}/$$"
has=$(git rev-list --count $new -- "{paths}")
echo "$$ {stage} $ref $had $has" > "{folder}/pushes"
read status < "{folder}/$$"
exit $status
"""


class Point(NamedTuple):
    write: str  # its name
    delay: float | None = None  # from the reply; with None, the controller never hears one
    is_lost: bool = False  # for a push: the server has it, but then drops it


class Killer:
    """Runs the project's loop, and starts another after each kill.

    `plain` takes out of a write's name whatever differs from one run to the next.
    """

    def __init__(self, project, plain=str):
        self.writes, self.fired = [], []
        self._project, self._plain = project, plain
        self._lock, self._seen = threading.Lock(), Counter()
        self._waiting, self._deferred = [], []
        self._loop = self._doomed = self._timer = None
        ApiProxy.before(project, self._on_call)
        url = project.enter_context(project.origin.served())
        self._flags = ("--repo", url, "--lease-namespace", project.namespace)
        self._hook_pushes()

    def aim(self, points):
        """Writes are counted from here."""
        with self._lock:
            self._waiting, self.writes, self._seen = list(points), [], Counter()

    def start(self):
        with self._lock:
            self._doomed = None
            self._loop = self._project.start(*self._flags)

    def until(self, check):
        """Each controller gets the whole of `eventually`'s time."""
        while not check():
            eventually(lambda: self._loop.poll() is not None or check())
            if self._loop.poll() is not None:
                self._bury()
                self.start()

    def finish(self, expect):
        """Ends with `run --once`, so that the last kill has a successor too."""
        with self._lock:
            self._waiting, self._deferred = [], []
        if self._doomed:
            self._bury()
        else:
            self._project.stop(self._loop)
        assert self._project.start("--once", *self._flags).wait(240) == expect

    def _bury(self):
        status, project = self._loop.wait(), self._project
        assert self._doomed and status == -signal.SIGKILL, (
            f"the controller ended with status {status}"
        )
        self.fired.append(self._doomed)
        # Its successor would otherwise sit out the Lease.
        project.api.delete(f"/apis/coordination.k8s.io/v1/namespaces/{project.namespace}/leases")

    def _wrote(self, names, *, stored=True):
        """Returns whether the controller is dead."""
        with self._lock:
            if stored:
                self.writes += (name for name in names if name not in self.writes)
            due = [x for x in self._waiting if x.write in names and x.is_lost != stored]
            if self._timer and due:  # the kill that was counting down is left for a successor
                self._timer.cancel()
                self._deferred.append(self._doomed)
                self._doomed = self._timer = None
            if self._doomed or not (due or self._deferred):
                return False
            self._doomed = point = due[0] if due else self._deferred.pop()
            if due:
                self._waiting.remove(point)
            if point.delay is None:
                self._loop.kill()
            else:
                self._timer = threading.Timer(point.delay, self._time_is_up)
                self._timer.start()
            return point.delay is None

    def _time_is_up(self):
        with self._lock:
            if self._timer is threading.current_thread():
                self._timer = None
                self._loop.kill()

    def _on_call(self, call):
        reply = call.forward()
        _, _, target = call.path.partition(f"/namespaces/{self._project.namespace}/")
        is_state = target and not (call.is_lease or target.startswith("events"))
        if not (call.is_write and is_state and reply.status < 300):
            return reply
        return None if self._wrote([self._name(call, target, json.loads(*reply.lines))]) else reply

    def _name(self, call, target, written):
        """The same for the same write of any run, however the timing went."""
        if call.method == "POST":
            target += f"/{written['metadata']['name']}"
        gist = "" if call.method == "DELETE" else _gist(target, written)
        name = self._plain(f"{call.method} {target} {gist}".strip())
        self._seen[name] += 1
        is_first = self._seen[name] == 1 or target.endswith("/status")
        return name if is_first else f"{name} #{self._seen[name]}"

    def _hook_pushes(self):
        project, folder = self._project, self._project.folder / "hooks"
        folder.mkdir()
        os.mkfifo(folder / "pushes")
        pushes = os.fdopen(os.open(folder / "pushes", os.O_RDWR))  # so it never ends by itself
        for hook, only, stage in (
            ("pre-receive", "committed", "arrived"),
            ("reference-transaction", "$1", "stored"),
        ):
            project.origin.hook(
                hook, _HOOK.format(paths=COUNTED_PATHS, folder=folder, only=only, stage=stage)
            )

        def listen():
            with pushes:
                for line in iter(pushes.readline, "\n"):
                    hook, stage, ref, had, has = line.split()
                    commits = range(int(had) + 1, int(has) + 1) if STATUS in ref else [has]
                    names = [self._plain(f"push {ref}, commit {number}") for number in commits]
                    is_dead = self._wrote(names, stored=stage == "stored")
                    with suppress(OSError):
                        (folder / hook).write_text(f"{int(is_dead and stage == 'arrived')}\n")

        threading.Thread(target=listen, daemon=True).start()
        project.callback((folder / "pushes").write_text, "\n")


def _gist(target, written):
    if target.endswith("/status"):  # without the counts of pods, which are only shown
        state = written["status"]["state"]
        progress, runs = state["progress"], state["runs"].values()
        return [
            progress["revision"],
            state["journal"][-1]["message"],
            *(progress[name] for name in ("stage", "weights", "selected")),
            [run["state"] for run in progress["hooks"].values()],
            [len(tally["recent"]) for run in runs for tally in run["tallies"].values()],
        ]
    if written["kind"] == "ServiceRollout":
        return written["spec"]["accepted"]["service"]["revision"]
    if written["kind"] == "HTTPRoute":
        return weights_of(written)
    spec = written.get("spec", {})
    return next((spec[x] for x in ("replicas", "suspend", "selector") if x in spec), "")
