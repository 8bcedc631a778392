"""`clinic import`, and its account of what went where."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchclinic.cli.common import HERE, CourseOption, complain, finish, open_course, say
from torchclinic.words import count

if TYPE_CHECKING:
    from torchclinic.course.intake.report import ImportReport

MOST_NAMED = 500


def import_(
    lesson: str,
    archive: Annotated[Path, typer.Argument(help="An LMS download, a zip or a folder.")],
    roster: Annotated[Path | None, typer.Option(metavar="CSV", help="The class list.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of the LMS's times, as Europe/Berlin.")
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Of a roster or names that are not Unicode, as cp1254."),
    ] = None,
    course: CourseOption = HERE,
) -> None:
    """File a download under submitted/<student>/<lesson>/."""
    from torchclinic.course.workflows.import_work import import_work

    opened = open_course(course)
    (lesson,) = opened.lessons(lesson)
    waiting = partial(complain, "Waiting for a grader to finish ...")
    report = import_work(opened, lesson, archive, roster, timezone, encoding, waiting)
    _print(report)
    finish(report.needs_a_person)


def _print(report: "ImportReport") -> None:
    kind = "plain archive" if report.layout == "plain" else f"{report.layout.title()} download"
    say(f"Read a {kind}, with work from {count(len(report.placed), 'student')}.")
    if report.layout == "plain":
        say("It is in no LMS's layout that we know, so names of folders and files decided.")
    for placed in report.placed:
        say(f"  {placed.student.id} ({placed.outcome}{', late' * placed.late})")
        for name, origin in placed.files.items():
            say(f"      {name} <- {origin}")
        for note in placed.notes:
            say(f"      {note}")
        if placed.previous:
            say(f"      The work that this replaces is kept in {placed.previous}")
    for heading, files in (("Left out", report.superseded), ("NOT PLACED", report.unplaced)):
        for file in files:
            kept = f" Kept in {file.kept_at}" if file.kept_at else ""
            say(f"{heading}: {file.path}. {file.reason}{kept}")
    if report.clutter:
        say(f"Passed over {count(len(report.clutter), 'system file')}, such as {report.clutter[0]}")
    if report.without_work:
        ids = [student.id for student in report.without_work]
        more = f" and {len(ids) - MOST_NAMED:,} more" if len(ids) > MOST_NAMED else ""
        say(f"On the roster, with no work: {', '.join(ids[:MOST_NAMED])}{more}")
    for line in [*report.notes, *(f"LOOK: {problem}" for problem in report.problems)]:
        say(line)
