"""`clinic import`, and its account of what went where."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchclinic.cli.common import HERE, CourseOption, complain, count, finish, open_course, say
from torchclinic.errors import InputError

if TYPE_CHECKING:
    from torchclinic.intake import ImportReport


def import_(
    lesson: str,
    archive: Annotated[Path, typer.Argument(help="An LMS download, a zip or a folder.")],
    roster: Annotated[Path | None, typer.Option(metavar="CSV", help="The class list.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Blackboard's, such as Europe/Berlin.")
    ] = None,
    course: CourseOption = HERE,
) -> None:
    """File a download under submitted/<student>/<lesson>/."""
    from torchclinic.intake import import_archive, read_roster
    from torchclinic.records.students import enrol

    opened = open_course(course)
    (lesson,) = opened.lessons(lesson)
    submitted = opened.root / opened.directory.submitted_directory
    if opened.submitted(lesson, "student") != submitted / "student" / lesson:
        raise InputError("Importing needs nbgrader's usual CourseDirectory.directory_structure.")
    with opened.locked(lambda: complain("Waiting for a grader to finish ...")):
        report = import_archive(
            archive,
            submitted,
            lesson,
            read_roster(roster) if roster else None,
            course_root=opened.root,
            released=opened.release(lesson),
            timezone=timezone,
        )
        enrol(opened, lesson, report)
    _print(report)
    finish(report.needs_a_person)


def _print(report: "ImportReport") -> None:
    kind = "plain archive" if report.layout == "plain" else f"{report.layout.title()} download"
    say(f"Read a {kind}, with work from {count(len(report.placed), 'student')}.")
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
        say(f"On the roster, with no work: {', '.join(s.id for s in report.without_work)}")
    for line in [*report.notes, *(f"LOOK: {problem}" for problem in report.problems)]:
        say(line)
