"""Runs `sops` through pipes, and remembers its answers in memory."""

import asyncio
import json
import os
import re
import signal
import time
from asyncio.subprocess import PIPE
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import structlog

from reconciler.controller.decryption.key_services import Permitted, permitted
from reconciler.core.text import one_line
from reconciler.spec.sops import EncryptedFile

log = structlog.get_logger()

_NO_KEY = 128  # its exit status when no key opens the file
_AT_ONCE = 4


@dataclass(frozen=True)
class Answer:
    plain: bytes = field(default=b"", repr=False)
    failure: str = ""  # in our own words, since it is committed
    at: float = field(default_factory=time.monotonic)


class Sops:
    def __init__(self, timeout: float = 20, retry_after: float = 10) -> None:
        self._timeout, self._retry_after = timeout, retry_after
        # Weak, so that plain text is forgotten once nothing refers to its ciphertext.
        self._answers = WeakKeyDictionary[EncryptedFile, Answer]()
        self._running: dict[EncryptedFile, asyncio.Task[None]] = {}
        # By key service, so that one that hangs does not hold up the others.
        self._turns = defaultdict[tuple[str, ...], asyncio.Semaphore](
            lambda: asyncio.Semaphore(_AT_ONCE)
        )

    async def decrypt(self, file: EncryptedFile) -> Answer:
        """Only the first try is waited for. Later ones must not delay a rollback."""
        known = self._answers.get(file)
        is_due = not known or (known.failure and time.monotonic() - known.at >= self._retry_after)
        if is_due and file not in self._running:
            self._running[file] = asyncio.create_task(self._remember(file))
        if known:
            return known
        await asyncio.shield(self._running[file])
        return await self.decrypt(file)

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()

    async def _remember(self, file: EncryptedFile) -> None:
        keys = permitted(json.loads(file.metadata), os.environ.get("VAULT_ADDR", ""))
        try:
            async with asyncio.timeout(self._timeout), self._turns[keys.services]:
                answer = await _run(file, keys)
        except TimeoutError:
            answer = Answer(failure=f"sops got no key in {self._timeout:g}s; check its key service")
        except OSError as error:
            answer = Answer(failure=f"cannot run sops: {error.strerror}; put it on the PATH")
        finally:
            del self._running[file]
        self._answers[file] = answer


async def _run(file: EncryptedFile, keys: Permitted) -> Answer:
    if not keys.services:
        return Answer(failure=_why_no_key(keys))
    # The MAC covers the order and the metadata of all documents in a file, which Kustomize changes.
    # Each value is still authenticated, together with its key's name.
    process = await asyncio.create_subprocess_exec(
        *("sops", "--config", os.devnull, "decrypt", "--ignore-mac"),
        *("--input-type", "json", "--output-type", file.format),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,  # with no terminal to ask for a passphrase on
    )
    try:
        given = json.dumps(json.loads(file.tree) | {"sops": keys.metadata})
        plain, errors = await process.communicate(given.encode())
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode == _NO_KEY:
        words = re.sub(r"(?i)AGE-(SECRET-KEY|PLUGIN)-\S+|\|", "", errors.decode(errors="replace"))
        log.warning("sops found no key", cause=one_line(words, 1500))
        return Answer(failure=_why_no_key(keys))
    if process.returncode:  # once it has the key, its complaints may quote plain text
        return Answer(
            failure=f"sops ended with status {process.returncode}, as when ciphertext was edited "
            "or moved by hand; try `sops decrypt` on the file"
        )
    return Answer(plain)


def _why_no_key(keys: Permitted) -> str:
    causes = []
    if keys.services:
        causes.append(
            f"the controller has no {' or '.join(keys.services)} key that opens it (see its log)"
        )
    for service in keys.left_out:
        whose = "the controller's VAULT_ADDR" if service == "hc_vault" else "that cloud"
        causes.append(f"its {service} key was not asked for, as it is no key at {whose}")
    return ", and ".join(causes) or "its `sops` section names no key"
