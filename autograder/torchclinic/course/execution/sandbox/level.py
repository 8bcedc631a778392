"""Find out, by trying, how strong a sandbox this machine allows."""

import sys
import threading
from dataclasses import dataclass

from torchclinic.course.execution.kernel.environment import choice, harmless_variables
from torchclinic.course.execution.kernel.request import FULL, LANDLOCK, NONE, OFF, USER, Request

_ALLOW_NAMESPACES = (
    "allow unprivileged user namespaces on this machine or container, as docs/sandbox.md describes"
)
_UNCONFINED = "students' code runs with your rights, and can read the solutions"
_PARTLY = "Landlock keeps students' code out of your files, but only partly off the network"


@dataclass(frozen=True)
class SandboxLevel:
    name: str  # full, landlock, user, none or off
    description: str  # one sentence, with the remedy if the level is not full

    @property
    def is_full(self) -> bool:
        return self.name == FULL

    @property
    def confines(self) -> bool:
        return self.name in (FULL, LANDLOCK, USER)


_lock = threading.Lock()
known: dict[str, SandboxLevel] = {}  # by the value of CLINIC_SANDBOX


def sandbox_level() -> SandboxLevel:
    """The strongest level that this machine and CLINIC_SANDBOX allow."""
    setting = choice("CLINIC_SANDBOX", "on", LANDLOCK, USER, OFF)
    with _lock:
        if setting not in known:
            known[setting] = _strongest(setting)
        return known[setting]


def _strongest(setting: str) -> SandboxLevel:
    if setting == OFF:
        return SandboxLevel(OFF, f"CLINIC_SANDBOX is off, so {_UNCONFINED}; unset it.")
    if sys.platform != "linux":
        return SandboxLevel(
            NONE, f"The sandbox needs Linux, so {_UNCONFINED}; grade on Linux or under WSL 2."
        )
    remedy = "unset CLINIC_SANDBOX"
    if setting == USER:  # only on request, since that user may be unable to read your Python
        if obstacle := _obstacle(USER):
            return SandboxLevel(NONE, f"No other user can run it ({obstacle}), so {_UNCONFINED}.")
        return SandboxLevel(USER, "Students' code has the rights of any user, and the network.")
    if setting != LANDLOCK:
        if not (obstacle := _obstacle(FULL)):
            return SandboxLevel(
                FULL, "Students' code sees only its own folder and the libraries, and no network."
            )
        remedy = f"{_ALLOW_NAMESPACES} ({obstacle})"
    if not _obstacle(LANDLOCK):
        return SandboxLevel(LANDLOCK, f"{_PARTLY}; for the full sandbox, {remedy}.")
    return SandboxLevel(NONE, f"There is no sandbox here, so {_UNCONFINED}; {remedy}.")


def _obstacle(level: str) -> str:
    """Why Python cannot start at this level; empty if it can."""
    from torchclinic.course.execution.forkserver import client as forkserver
    from torchclinic.course.execution.kernel.scratch import Scratch
    from torchclinic.course.execution.sandbox.visible_files import shown

    view, scratch = shown(), Scratch.create()
    request = Request(
        str(scratch.root),
        [sys.executable, "-S", "-c", ""],
        harmless_variables(),
        level,
        processes=64,
        disk_bytes=2**26,
        memory_bytes=2**30,
        readable=view.paths,
        links=view.links,
    )
    try:
        process = forkserver.start(request)
        status = process.exit_status(forkserver.START_SECONDS)
        process.stop()
    finally:
        scratch.remove()
    return process.error or ("" if status == 0 else f"Python ended there with status {status}")
