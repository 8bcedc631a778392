"""Commands that are used during a term: `marks`, `extend`, `drop` and `regrade`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchclinic.cli.common import (
    HERE,
    CourseOption,
    Jobs,
    RequiredLesson,
    StudentArgument,
    finish,
    open_course,
    save,
    say,
)
from torchclinic.cli.grading import NoSandbox, announce_sandbox, choose_sandbox
from torchclinic.errors import InputError
from torchclinic.words import count

if TYPE_CHECKING:
    from torchclinic.course.workflows.regrade import Preview


def marks(
    lesson: RequiredLesson,
    more: Annotated[list[Path] | None, typer.Argument(hidden=True)] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="SHEET",
            help="Write the answers to this new .xlsx or .csv file.",
        ),
    ] = None,
    read: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="SHEET...", help="Read marks and comments from these filled-in sheets."
        ),
    ] = None,
    course: CourseOption = HERE,
) -> None:
    """Write the written answers to a spreadsheet for marking, or read the marks back.

    Give either `-o` or `--read`. The spreadsheet holds the model answer, so keep it from students.
    """
    from torchclinic.course.records.marking_sheet import as_csv, as_workbook
    from torchclinic.course.workflows.written_marks import questions_of, read_marks_in

    if bool(output) == bool(read) or (more and not read):
        raise InputError("Give either -o SHEET, or --read and one sheet or more.")
    opened = open_course(course)
    (lesson,) = opened.lessons(lesson)
    if output:
        if output.suffix.lower() not in (".xlsx", ".csv"):
            raise InputError(f"{output} must end in .xlsx or .csv.")
        if output.exists():
            raise InputError(f"{output} exists, and may hold someone's marks; choose another name.")
        questions, ungraded = questions_of(opened, lesson)
        answers = sum(len(question.answers) for question in questions)
        for row in ungraded:
            say(f"Left out: {row.student_id}, whose work needs `clinic grade` first.")
        if ungraded and not answers:
            # No sheet is ever replaced, so an empty sheet would block this command after grading.
            say("No sheet was written, because there is no answer to mark yet.")
        else:
            write = as_csv if output.suffix.lower() == ".csv" else as_workbook
            save(opened, output, write(questions))
            say(f"Wrote {count(answers, 'answer')} to {output}")
        finish(bool(ungraded))
    taken = read_marks_in(opened, lesson, [*(read or ()), *(more or ())])
    for refusal in taken.refused:
        say(f"Refused: {refusal}")
    say(f"Took the marking of {count(taken.answers, 'answer')}; {taken.waiting} still to mark.")
    for row in taken.ungraded:
        say(f"Not counted: {row.student_id}, whose work needs `clinic grade` first.")
    finish(bool(taken.refused))


def extend(
    lesson: RequiredLesson,
    student: StudentArgument,
    until: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="The student's new due date, such as '2027-03-01 17:00'. Without a time zone, "
            "the time is in `c.Exchange.timezone`, or else in UTC.",
        ),
    ],
    course: CourseOption = HERE,
) -> None:
    """Give one student a later due date, before or after they hand in."""
    from torchclinic.course.workflows.extend_or_drop_student import extend as give_extension

    opened = open_course(course)
    row = give_extension(opened, opened.lessons(lesson)[0], student, until)
    still = f" Their work is still {row.lateness}." if row.lateness else ""
    say(f"{row.student_id} has until {row.duedate} UTC for {row.lesson}.{still}")


def drop(
    student: StudentArgument,
    undo: Annotated[
        bool, typer.Option("--undo", help="Put a dropped student back into the course.")
    ] = False,
    course: CourseOption = HERE,
) -> None:
    """Leave a student out of grading, reports and exports. Nothing is deleted."""
    from torchclinic.course.workflows.extend_or_drop_student import drop as drop_student

    student = drop_student(open_course(course), student, undo)
    say(
        f"{student} is back in the course." if undo else f"{student} is left out; their work stays."
    )


def regrade(
    lesson: RequiredLesson,
    yes: Annotated[bool, typer.Option("--yes", help="Apply the new marks without asking.")] = False,
    jobs: Jobs = None,
    no_sandbox: NoSandbox = False,
    course: CourseOption = HERE,
) -> None:
    """Grade a lesson again after you have changed its tests or points.

    The command shows whose mark would change, and asks before it changes anything.
    """
    from torchclinic.course.grading.batch import Options
    from torchclinic.course.workflows.regrade import regrade as regrade_lesson

    def agree(preview: "Preview") -> bool:
        _print(preview)
        return yes or (sys.stdin.isatty() and typer.confirm("Apply this?"))

    opened = open_course(course)
    (lesson,) = opened.lessons(lesson)
    choose_sandbox(opened, required=False, waived=no_sandbox)
    announce_sandbox(opened)
    kept = regrade_lesson(opened, lesson, Options(jobs), agree)
    if kept:
        say(f"Applied. The earlier manual marks are in {kept}")
        say("Uploads and feedback do not update: run `clinic export` and `clinic feedback` again.")
    else:
        say("Nothing was changed. To apply the correction, run the command again with --yes.")
    finish(not kept)


def _print(preview: "Preview") -> None:
    changed = {
        s: pair for s, pair in preview.marks.items() if len({round(m or 0, 6) for m in pair}) > 1
    }
    for student, (before, after) in changed.items():
        old, new = ("no mark" if mark is None else f"{mark:g}" for mark in (before, after))
        say(f"  {student}: {old} -> {new} ({(after or 0) - (before or 0):+g})")
    say(f"{len(changed)} of {count(len(preview.marks), 'mark')} would change.")
    if changed:
        say("These are the marks before any late penalty is taken off.")
    if len(set(preview.maxima)) > 1:
        old_total, new_total = preview.maxima
        say(f"The lesson's points go from {old_total:g} to {new_total:g}.")
        if same := [s for s, (mark, _) in preview.marks.items() if mark and s not in changed]:
            shift = "lower" if new_total > old_total else "higher"
            say(
                f"These students keep their points, so get a {shift} percentage: {', '.join(same)}."
            )
    if preview.removed:
        say(f"Marks and comments by hand on {', '.join(preview.removed)} would go.")
    if preview.gone:
        say(f"The work of {', '.join(preview.gone)} is gone, so they would be left with no mark.")
    if preview.to_review:
        say(f"With a reason for review: {', '.join(preview.to_review)}.")
