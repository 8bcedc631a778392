"""Runs a C++ answer inside the probes of `native/`, and returns what they saw."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchclinic import cpp
from torchclinic.checks import Wrong

Case = Mapping[str, object]
Facts = dict[str, Any]

_NATIVE = Path(__file__).parent / "native"
_HEADER = (_NATIVE / "probe.h").read_text()
# One source for all five exercises, so that it is compiled once.
_SOURCE = _HEADER + "".join(
    f'#line 1 "{name}"\n{(_NATIVE / name).read_text()}'
    for name in ("cases.cpp", "copies.cpp", "sweep.cpp")
)


def harness_for(name: str, expects: str, call: str) -> cpp.Harness:
    """The harness for the answer `name`. `call` hands the answer to a probe, with the `cases`."""
    bridge = f"{_HEADER}void clinic::harness(const probe::Cases& cases) {{\n{call};\n}}"
    harness = cpp.Harness(_SOURCE, bridge, expects)
    cpp.expect(name, harness)
    return harness


def observe(answer: object, harness: cpp.Harness, *cases: Case) -> list[Facts]:
    """Run all the cases in one process, and return the facts of each."""
    if not isinstance(answer, cpp.Answer):
        raise Wrong(
            "not_cpp",
            "This exercise's name holds a Python object, not a C++ answer.",
            "Keep the `%%cpp` line at the top of the answer cell, and run that cell again.",
        )
    arguments = tuple(";".join(f"{key}={_text(v)}" for key, v in case.items()) for case in cases)
    try:
        run = _run(answer, harness, arguments)
    except cpp.CompileError as error:
        problem, _, hint = str(error).partition("\nHint: ")
        lines = [f"`{x.strip()}`" if x.startswith(" ") else x for x in problem.splitlines()]
        raise Wrong("does_not_compile", " ".join(["The compiler says:", *lines]), hint) from None
    except cpp.RunError as error:
        print(error.run.output, end="")
        raise _stopped(str(error), answer.compile(harness)[0]) from None
    print(run.output, end="")
    facts: list[Facts] = [{} for _ in cases]
    for key, value in run.reports.items():
        index, _, name = key.partition(".")
        if index.isdecimal() and int(index) < len(cases):  # the answer may report things too
            facts[int(index)][name] = value
    return facts


# Every test cell repeats its exercise's core step, and starting libtorch is most of a run's cost.
@functools.lru_cache(maxsize=16)
def _run(answer: cpp.Answer, harness: cpp.Harness, arguments: tuple[str, ...]) -> cpp.Run:
    return answer.run(harness, *arguments)


forget_runs = _run.cache_clear


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)


def _stopped(cause: str, warnings: list[str]) -> Wrong:
    if "left an OpenMP parallel region" in cause:
        return Wrong(
            "exception_escapes",
            cause,
            "It must be caught inside the region, whatever its type. How could you keep it "
            "until the threads have finished?",
        )
    return Wrong("crash", cause, f"The compiler had warned: {warnings[0]}" if warnings else "")


def threw(what: str, message: str) -> Wrong:
    """The failure for an exception that a probe caught."""
    message = " ".join(message.replace("`", "'").split())[:400]
    why = ""
    if "is not defined" in message:
        why = "`clone()` numbers a Sequential's layers afresh, so names may differ. What does not?"
    elif "empty ModuleHolder" in message:
        why = "A holder that points at nothing was used. Did a cast fail, or is a layer not built?"
    elif "same dtype" in message:
        why = "A model in `double` needs a copy in `double`. Is a layer converted, or built afresh?"
    return Wrong("throws", f"{what} threw an exception: `{message}`", why)
