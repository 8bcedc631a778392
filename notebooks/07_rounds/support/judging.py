"""Hold a program to its contract, and say what is broken from the symptom towards the cause."""

import ast
from collections.abc import Callable, Iterable
from contextlib import chdir
from functools import lru_cache
from tempfile import TemporaryDirectory

from support.cases import Case, case_of
from support.cells import NO_ID, case_in
from support.promises import PROBES
from support.promises.devices import ALSO_ON_A_GPU, also_on_a_gpu
from support.training_run import Run
from torchclinic import gpus
from torchclinic.checks import Exercise, NotAttempted, Program, Wrong, judging_variant, require_type

VISIBLE, HIDDEN = 0, 1  # seeds, from which the probes also take their sizes


def exercise_of(name: str, title: str, judge: Callable[[object], None]) -> Exercise:
    hints = (  # for when no planted bug is to blame
        "Run the cell, and hold each line of its output against the promises.",
        f"In a new cell, call `{name}.run()` inside `with clinic.watch():`.",
        "Take one promise, and write the few lines that would show whether it is kept.",
    )
    exercise = Exercise(name, title, (name,), hints, varies=True)
    exercise.visible("The program keeps all its promises")(judge)
    return exercise


def judge_case(answer: object, number: int) -> None:
    """The visible check: every promise."""
    program = require_program(answer, f"case_{number}")
    case = case_in(program, number)
    judging_variant(case.student)
    require_kept(case, program, VISIBLE, case.promises)


def judge_bug(answer: object, number: int, which: int) -> None:
    """A hidden test: every promise, but for those that rest on another bug that is still there."""
    program = require_program(answer, f"case_{number}")
    case = case_in(program, number)
    bug = case.bugs[which - 1]
    judging_variant(case.student, f"{bug.topic} (lesson {bug.lesson})")
    broken = _broken(case.student, case.round, program, HIDDEN)
    remaining = [other for other in case.bugs if other is not bug and other.promise in broken]
    excused = {promise for other in remaining for promise in other.sways}
    require_kept(case, program, HIDDEN, case.promises.keys() - excused)


def require_program(answer: object, name: str) -> Program:
    if answer is None:
        raise NotAttempted("No case has been dealt yet.", f"{NO_ID} Then run the case's cell.")
    return require_type(answer, Program, f"`{name}`", f"a cell that starts with `%%program {name}`")


def require_kept(case: Case, program: Program, seed: int, promises: Iterable[str]) -> None:
    all_broken = _broken(case.student, case.round, program, seed)
    broken = {name: all_broken[name] for name in promises if name in all_broken}
    if not broken:
        return
    # Causes before consequences: what an edit broke, the planted bugs in order, and then the rest.
    by_edits = [n for n in case.promises if not any(n in bug.sways for bug in case.bugs)]
    hints = {bug.promise: tuple(bug.hints) for bug in case.bugs}
    first = next(name for name in [*by_edits, *hints, *case.promises] if name in broken)
    numbers = {name: str(place) for place, name in enumerate(case.promises, 1)}
    saw = f"**Promise {numbers[first]} is broken:** {case.promises[first]}"
    kept = ", ".join(place for name, place in numbers.items() if name not in all_broken)
    others = ", ".join(p for name, p in numbers.items() if name in all_broken and name != first)
    why = f"{broken[first].saw} Promises kept: {kept or 'none'}."
    why += f" Also broken, by this bug or another: {others}." * bool(others)
    if first in by_edits:
        why += f" Promise {numbers[first]} was kept as the case was dealt, so look at your edits."
    is_untouched = _essence(program.source) == _essence(case.code)
    failure = NotAttempted(saw, why) if is_untouched else Wrong(first, saw, why)
    failure.hints = hints.get(first, ())
    raise failure from broken[first].__cause__


@lru_cache(maxsize=1)  # a case's hidden tests follow one another, and ask the same
def _broken(student: str, number: int, program: Program, seed: int) -> dict[str, Wrong]:
    case, broken = case_of(student, number), {}
    with gpus(0, quiet=True), TemporaryDirectory() as folder, chdir(folder):
        # The GPU comes first, since the others are tried on one too if training there works.
        for name in sorted(case.promises, key=lambda name: name != "one_gpu"):
            try:
                PROBES[name](run := Run(case, program, seed))
                if name in ALSO_ON_A_GPU and case.gpus and "one_gpu" not in broken:
                    also_on_a_gpu(run, name)
            except Wrong as failure:
                broken[name] = failure
    return broken


def _essence(source: str) -> list[str]:
    """The code, apart from its comments, layout and docstring."""
    tree = ast.parse(source)
    return [ast.dump(node) for node in tree.body[bool(ast.get_docstring(tree)) :]]
