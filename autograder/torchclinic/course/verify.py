"""The author's gate: solutions pass, starters fail, and the bank's answers get their verdicts."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby

from torchclinic.checks.result import Outcome
from torchclinic.checks.running import FIGURE_FAILED
from torchclinic.course.bank import Answer, read_bank
from torchclinic.course.leaks import leaks
from torchclinic.course.lesson_source import LessonSource
from torchclinic.course.release import drift
from torchclinic.errors import InputError
from torchclinic.grading import execution
from torchclinic.grading.batch import Options, workers
from torchclinic.grading.rebuild import Part, Rebuilt
from torchclinic.grading.scoring import score
from torchclinic.grading.task import Mark
from torchclinic.grading.template import Role, Template, grade_id
from torchclinic.kernels.direct import run_directly
from torchclinic.kernels.job import Code, Job
from torchclinic.names import names_in, parse

SOLUTION, STARTER = "the solution", "the starter"
PATIENCE = 4  # times the course's limit: an author's machine is often busy
_CARELESS = {"a function that returns None": "None", "a function that returns text": "'text'"}


@dataclass(frozen=True)
class Trial:
    answer: Answer
    marks: list[Mark]


@dataclass(frozen=True)
class Verdict:
    trials: list[Trial]
    problems: list[str]


def verify(source: LessonSource, only: Collection[str] = (), jobs: int | None = None) -> Verdict:
    bank = read_bank(source.folder)
    exercises = {t.exercise_of(i) for t in source.templates for i in t.having(Role.TEST)}
    for name in set(only) - exercises:
        raise InputError(f"{source.name} has no {name!r}, only {', '.join(sorted(exercises))}.")
    problems = [] if only else drift(source) + leaks(source)
    problems += [
        f"answers/{name}.py belongs to no exercise."
        for name in sorted({answer.exercise for answer in bank} - exercises)
    ]
    trials: list[Trial] = []
    for template in source.templates:
        problems += _rebound_names(template)
        answers = [a for a in _answers(source, template, bank) if not only or a.exercise in only]
        groups = [list(group) for _, group in groupby(answers, lambda answer: answer.exercise)]
        with workers(Options(jobs)) as pool:
            trials += chain(*pool.executor.map(partial(_try, source, template), groups))
    for trial in trials:
        answer = trial.answer
        problems += [f"{answer.exercise}: {answer.name} {fault}" for fault in _faults(trial)]
    return Verdict(trials, problems)


def _answers(source: LessonSource, template: Template, bank: list[Answer]) -> Iterator[Answer]:
    solutions = {grade_id(cell): cell.source for cell in source.solutions[template.name].cells}
    for index in sorted({index for index in template.answer_of.values() if index is not None}):
        exercise, starter = grade_id(template.cells[index]), template.cells[index].source
        yield Answer(exercise, SOLUTION, solutions[exercise], right=True)
        yield Answer(exercise, STARTER, starter, right=False)
        yield from (answer for answer in bank if answer.exercise == exercise)
        body = getattr(parse(starter), "body", [])
        functions = [node.name for node in body if isinstance(node, ast.FunctionDef)]
        for name, value in _CARELESS.items() if functions and template.is_lesson else ():
            stubs = [f"def {f}(*args, **kwargs):\n    return {value}" for f in functions]
            yield Answer(exercise, name, "\n".join([starter, *stubs]), right=False)


def _alone(source: LessonSource, template: Template, answer: Answer) -> Rebuilt:
    """A notebook of one answer, its tests, and what they may depend on."""
    solutions = {grade_id(cell): cell.source for cell in source.solutions[template.name].cells}
    parts = []
    for index, (cell, role) in enumerate(zip(template.cells, template.roles, strict=True)):
        if role in (Role.ANSWER, Role.TEST) and template.exercise_of(index) == answer.exercise:
            text = answer.source if role is Role.ANSWER else cell.source
        elif role is Role.LOCKED or (role is Role.PLAIN and not template.is_lesson):
            text = cell.source
        elif role is Role.ANSWER and not template.is_lesson:  # these may build on one another
            text = solutions.get(grade_id(cell), cell.source)
        else:
            continue
        parts.append(Part(cell.cell_type, text, index))
    return Rebuilt(template, parts, [])


def _try(source: LessonSource, template: Template, answers: list[Answer]) -> list[Trial]:
    """One kernel tries an exercise's answers in turn, each in an emptied namespace."""
    limits = source.assignment.limits
    limits = replace(
        limits, cell_seconds=limits.cell_seconds * PATIENCE, submission_seconds=float("inf")
    )
    empty = execution.guard_call("start_again", True) if template.is_python else ""
    reset = execution.Step(Code(empty, execution.SET_UP_SECONDS))
    waiting = [(a, _alone(source, template, a), execution.Execution()) for a in answers]
    trials = []
    while waiting:
        plans = [[reset, *execution.plan(cells, run, limits)] for _, cells, run in waiting]
        code = [step.code for steps in plans for step in steps]
        kernel = execution.kernel_name(template)
        runs = run_directly(Job(code, source.files, limits, kernel, trusted=True))
        for steps in plans:
            answer, rebuilt, so_far = waiting[0]
            own, runs = runs[: len(steps)], runs[len(steps) :]
            if not own or not execution.record(rebuilt, so_far, steps, own):
                break
            trials.append(Trial(answer, list(score(rebuilt, so_far).marks.values())))
            waiting.pop(0)
    return trials


def _faults(trial: Trial) -> Iterator[str]:
    answer, failed = trial.answer, [mark for mark in trial.marks if not mark.passed]
    for mark in failed:
        result = mark.result
        if result.outcome in (Outcome.UNJUDGED, Outcome.ERROR):
            yield f"cannot be judged by {mark.cell}: {result.sentence}"
            return
        if result.figure_text.startswith(FIGURE_FAILED):
            yield f"gets no figure from {mark.cell}. {result.figure_text}"
            return
    if answer.right:
        if failed:
            yield f"is right, but fails {failed[0].cell}: {failed[0].result.sentence}"
    elif not failed:
        yield "is wrong, but passes every test."
    elif answer.name == STARTER:
        if earned := [mark.cell for mark in trial.marks if mark.score]:
            yield f"earns points in {', '.join(earned)}."
        elif failed[0].result.outcome is Outcome.WRONG and failed[0].result.label:
            yield f"is called wrong, rather than not attempted: {failed[0].result.sentence}"
    elif answer.diagnosis and failed[0].result.diagnosis != answer.diagnosis:
        found = failed[0].result
        yield f"should be diagnosed {answer.diagnosis}, not {found.diagnosis}: {found.sentence}"
    elif answer.fitted and failed[0].cell.endswith("_visible"):
        yield "is marked as fitted to the visible check, but fails it."


def _rebound_names(template: Template) -> Iterator[str]:
    if not template.is_lesson:
        return
    code = [(i, names_in(c.source)) for i, c in enumerate(template.cells) if c.cell_type == "code"]
    for answer, names in code:
        if template.roles[answer] is Role.ANSWER:
            for other, theirs in code:
                clash = (names.defined or names.assigned) & theirs.bound
                if other != answer and clash:
                    exercise = grade_id(template.cells[answer])
                    yield f"{exercise}: another cell also binds {', '.join(sorted(clash))}."
