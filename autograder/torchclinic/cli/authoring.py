"""Commands for those who write lessons."""

from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from torchclinic.checks import text
from torchclinic.cli.common import (
    HERE,
    CourseOption,
    Jobs,
    LessonArgument,
    complain,
    count,
    finish,
    open_course,
    say,
)
from torchclinic.errors import InputError

if TYPE_CHECKING:
    from torchclinic.course.verify import Trial


def release(
    lesson: LessonArgument = None,
    check: Annotated[bool, typer.Option("--check", help="Only report drift.")] = False,
    course: CourseOption = HERE,
) -> None:
    """Build the student notebooks."""
    from torchclinic.course import release as releasing
    from torchclinic.course.leaks import leaks

    opened = open_course(course)
    lessons = opened.lessons(lesson)
    if not check:
        for name, changed in releasing.release(opened, lessons).items():
            say(f"{name}: {'released' if changed else 'up to date'}")
        return
    problems = [] if lesson else releasing.drift_outside_lessons(opened)
    for name in lessons:
        source = releasing.as_written(opened, name)
        problems += releasing.drift(source) + leaks(source)
    say("\n".join(problems) or f"{count(len(lessons), 'lesson')} up to date.")
    finish(bool(problems))


def verify(
    lesson: LessonArgument = None,
    exercise: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this exercise; may be repeated.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Print what each answer is told.")] = False,
    jobs: Jobs = None,
    course: CourseOption = HERE,
) -> None:
    """Prove that solutions pass, starters fail and the answer banks get their verdicts."""
    from torchclinic.course.release import as_written
    from torchclinic.course.verify import verify as verify_lesson

    if exercise and not lesson:
        raise InputError("--exercise needs the lesson that it belongs to.")
    opened = open_course(course)
    failed = False
    for name in opened.lessons(lesson):
        complain(f"Verifying {name} ...")
        verdict = verify_lesson(as_written(opened, name), exercise or (), jobs)
        for trial in verdict.trials if show else ():
            _show(trial)
        tried = count(len(verdict.trials), "answer")
        found = count(len(verdict.problems), "problem") if verdict.problems else "all is well"
        say(f"{name}: {tried} tried, {found}.")
        for problem in verdict.problems:
            say(f"  - {problem}")
        failed |= bool(verdict.problems)
    finish(failed)


def _show(trial: "Trial") -> None:
    earned = sum(mark.score for mark in trial.marks)
    say(f"{trial.answer.exercise}: {trial.answer.name} earns {earned:g}")
    told = {mark.result.sentence: mark for mark in reversed(trial.marks) if not mark.passed}
    for mark in reversed(told.values()):
        say(indent(f"{mark.cell} [{mark.result.diagnosis}]\n{text.result(mark.result)}", "    "))
