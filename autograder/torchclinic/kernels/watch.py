"""Wait for a cell to end, and give up on it when it breaks a limit."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty
from typing import Any

import psutil

from torchclinic.kernels.job import Limits
from torchclinic.kernels.launch import Kernel

POLL_SECONDS = 0.1
OUT_OF_TIME = "was still running when the time for the whole submission ran out"

Message = dict[str, Any]


class Stopped(Exception):
    """The kernel is dead or stuck. The message ends the sentence "The cell ..."."""


class Watch:
    """The limits of one kernel, and of the cell that it is running."""

    def __init__(self, kernel: Kernel, limits: Limits) -> None:
        self._kernel, self._limits = kernel, limits
        self._deadline = time.monotonic() + limits.submission_seconds
        self.start_cell(limits.cell_seconds)

    def start_cell(self, seconds: float) -> None:
        self._seconds = seconds
        self._started = self._looked = time.monotonic()

    def next_message(self, receive: Callable[..., Message], request: str) -> Message:
        """The next message on a channel that answers `request`."""
        while True:
            self._look()
            with suppress(Empty):
                message = receive(timeout=POLL_SECONDS)
                if message["parent_header"].get("msg_id") == request:
                    return message

    def reply_is_ok(self, request: str) -> bool:
        reply = self.next_message(self._kernel.client.get_shell_msg, request)["content"]
        # The kernel outlives `exit()` by a moment, and the next cell would get the blame.
        if any(payload.get("source") == "ask_exit" for payload in reply.get("payload", ())):
            raise Stopped("called `exit()`, which ends Python")
        return reply["status"] == "ok"

    def _look(self) -> None:
        now = time.monotonic()
        if now - self._looked < POLL_SECONDS:
            return
        self._looked = now
        if (status := self._kernel.exit_status()) is not None:
            raise Stopped(_cause_of_death(status))
        if self._megabytes() > self._limits.memory_megabytes:
            raise Stopped(f"used more than {self._limits.memory_megabytes} MB of memory")
        if now - self._started > self._seconds:
            raise Stopped(f"ran for more than {self._seconds:g} seconds, as an endless loop would")
        if now > self._deadline:
            raise Stopped(OUT_OF_TIME)

    def _megabytes(self) -> float:
        used = 0
        for process in self._kernel.processes():
            with suppress(psutil.Error):
                memory = process.memory_info()
                used += memory.rss - getattr(memory, "shared", 0)  # libraries count once
        return used / 2**20


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"ended Python, with exit status {status}"
    return f"crashed Python ({signal.strsignal(-status)})"
