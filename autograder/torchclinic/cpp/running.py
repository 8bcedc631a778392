"""Run a compiled program, and say in words how it ended."""

import json
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torchclinic.cpp.process import Exit, Limits, execute
from torchclinic.cpp.results import Run, RunError
from torchclinic.cpp.toolchain import program_environment
from torchclinic.errors import Unavailable

LIMITS = Limits(cpu_seconds=5, wall_seconds=20, memory_mb=2048, file_mb=2)
_OUTPUT_KEPT = 10_000  # characters

_BAD_MEMORY = (
    "Look for a null pointer (a failed cast gives one), an index past the end, endless recursion, "
    "or a function that does not return its value."
)
_SIGNALS = {
    "SIGSEGV": f"crashed with a segmentation fault. {_BAD_MEMORY}",
    "SIGBUS": f"crashed with a bus error. {_BAD_MEMORY}",
    "SIGILL": "hit an illegal instruction. Does every function return its value?",
    "SIGTRAP": "hit a trap instruction. Does every function return its value?",
    "SIGFPE": "crashed on an arithmetic fault, such as an integer divided by zero.",
    "SIGABRT": "aborted, as it does on a failed assert or on corrupted memory.",
    "SIGXCPU": "was stopped after {cpu_seconds} s of computing. Is there an endless loop?",
    "SIGXFSZ": "was stopped after writing {file_mb} MB of output. Is a loop printing for ever?",
}


def run_program(program: Path, arguments: Sequence[str] = (), *, harness: bool = False) -> Run:
    """Raises `RunError` unless it ends well, which for a harness means reaching its end."""
    with tempfile.TemporaryDirectory(prefix="clinic-", ignore_cleanup_errors=True) as name:
        channel = Path(name) / ".reports"
        environment = {**program_environment(), "CLINIC_REPORT": str(channel)}
        ended = execute([program, *arguments], Path(name), environment, LIMITS)
        records = _read(channel)
    if not records or ended.status == -signal.SIGKILL:
        raise Unavailable(
            "The system did not let a compiled program run: "
            f"{ended.output.strip()[:300] or 'it was killed, perhaps for lack of memory'}. "
            "Run `clinic doctor`."
        )
    output = ended.output
    if len(output) > _OUTPUT_KEPT:
        output = f"{output[:_OUTPUT_KEPT]}\n… the rest of the output is left out.\n"
    reports = {name: value for kind, name, value in records if kind == "report"}
    run = Run(output, reports, _failure(ended, records, harness))
    if run.failure:
        raise RunError(run)
    return run


def _read(channel: Path) -> list[tuple[str, str, Any]]:
    records = []
    with suppress(OSError):
        for line in channel.read_text(encoding="utf-8", errors="replace").split("\n"):
            with suppress(ValueError, TypeError):  # a crash can cut the last line short
                kind, name, value = json.loads(line)
                records.append((kind, name, value))
    return records


def _failure(ended: Exit, records: list[tuple[str, str, Any]], harness: bool) -> str | None:
    for kind, message, in_parallel in records:
        if kind == "exception":
            where = "left an OpenMP parallel region" if in_parallel else "was not caught"
            return f"The program ended because an exception {where}: {message.strip()[:1000]}"
    if ended.status is None:
        return (
            f"The program was stopped after {LIMITS.wall_seconds:g} s without finishing. Is it "
            "waiting for ever, such as at a barrier that another thread never reaches?"
        )
    if ended.status < 0:
        name = next((s.name for s in signal.Signals if s == -ended.status), str(-ended.status))
        cause = _SIGNALS.get(name, f"was ended by signal {name}.")
        return f"The program {cause.format(**vars(LIMITS))}"
    if harness and not any(kind == "end" for kind, _, _ in records):
        return f"The program called exit({ended.status}) before the check had finished."
    return f"The program exited with status {ended.status}." if ended.status else None
