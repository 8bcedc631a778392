"""Run a program in a fork of `native/host.cpp`, which has libtorch loaded already."""

import os
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from torchclinic.cpp.process import OUTPUT_BYTES, Exit, Limits, supervise
from torchclinic.cpp.toolchain import program_environment
from torchclinic.errors import Unavailable


class _Host:
    def __init__(self, file: Path) -> None:
        self.key = file, os.getpid()
        self.process = subprocess.Popen(
            [file],
            cwd="/",
            env=program_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self, words: Sequence[object], seconds: float) -> int | None:
        assert self.process.stdin
        request = b"".join(os.fsencode(f"{word}\0") for word in (len(words), *words))
        with suppress(BrokenPipeError):  # its last words say why
            self.process.stdin.write(request)
            self.process.stdin.flush()
        return supervise(self._reply(), lambda: os.waitstatus_to_exitcode(self._reply()), seconds)

    def _reply(self) -> int:
        assert self.process.stdout
        said = b""  # by the loader or by libtorch, which may only be warning
        for line in self.process.stdout:
            if line.strip().isdigit():
                return int(line)
            said += line
        raise refusal(said.decode(errors="replace"))

    def __del__(self) -> None:
        # In a fork of its owner, Popen finds no such child, and so kills nothing.
        with suppress(AttributeError, OSError), self.process:
            self.process.kill()


# One for each thread, since a host serves one run at a time and dies with the thread that began it.
_idle = threading.local()


def execute(file: Path, command: Sequence[str | Path], folder: Path, limits: Limits) -> Exit:
    """Run `command` in the host `file`. Its `reports` are left in `folder`, which is empty."""
    if any("\0" in str(word) for word in command):
        raise ValueError("A program's arguments cannot hold a zero byte.")
    host = vars(_idle).pop("host", None)  # not put back if interrupted, with a reply still to come
    if not host or host.key != (file, os.getpid()) or host.process.poll() is not None:
        try:
            host = _Host(file)
        except OSError as error:
            raise refusal(str(error)) from error
    (work := folder / "work").mkdir()
    (output := folder / "output").touch()
    words = [work, limits.cpu_seconds, limits.memory_mb, limits.file_mb, *command]
    with output.open("rb") as written:
        status = host.run(words, limits.wall_seconds)
        _idle.host = host
        return Exit(status, written.read(OUTPUT_BYTES).decode(errors="replace"))


def refusal(said: str) -> Unavailable:
    return Unavailable(
        "The system did not let a compiled program run: "
        f"{said.strip()[:300] or 'it was killed, perhaps for lack of memory'}. Run `clinic doctor`."
    )
