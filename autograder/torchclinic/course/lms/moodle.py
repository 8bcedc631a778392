"""Moodle's download: `{full name}_{participant id}_assignsubmission_file[_]/{file}`, or flat.

Also its grading worksheet, and its gradebook.
"""

import re
from dataclasses import replace
from datetime import UTC, tzinfo

from torchclinic.course.intake.directory import Directory
from torchclinic.course.intake.handins import HandIn, Sorting
from torchclinic.course.intake.names import safe_file_name
from torchclinic.course.intake.timestamps import taken_as_utc, written_time
from torchclinic.course.intake.unpacking import Item
from torchclinic.course.intake.worksheet import worksheet_in
from torchclinic.course.lms.gradebook import Column, Gradebook
from torchclinic.course.sheets import Cells, Dialect

_NAME = re.compile(
    r"(?P<name>[^/]*?)_(?P<participant>[0-9]+)_assignsubmission_[a-z]+(?:_?/|_)(?P<file>.+)"
)


def match(path: str) -> re.Match[str] | None:
    """The parts of a Moodle name."""
    return _NAME.fullmatch(path)


def sort(items: list[Item]) -> Sorting:
    """Group files that `match` by student."""
    people: dict[tuple[str, str], HandIn] = {}
    for item in items:
        if parts := match(item.path):
            # Moodle splits a feedback path at underscores, so the name must have none.
            key, name = parts["participant"], parts["name"].replace("_", " ")
            folder = f"{safe_file_name(name)}_{key}_assignsubmission_file_"
            handin = HandIn("moodle", key, name, feedback_name=f"{folder}/feedback.html")
            handin.anonymous = name == "Participant"
            people.setdefault((key, name), handin).items.append(replace(item, path=parts["file"]))
    return Sorting(list(people.values()))


def add_times(sorting: Sorting, directory: Directory, zone: tzinfo | None) -> None:
    """The download has none, but this assignment's worksheet has."""
    for handin in sorting.handins:
        fits = directory.candidates(handin)
        for entry in (e for e in fits if handin.known_as or e.participant == handin.key):
            if time := written_time(entry.submitted):
                handin.time = time.replace(tzinfo=zone or UTC)
            elif entry.submitted.strip("-"):
                handin.notes.append(
                    f"Its time, {entry.submitted}, is unclear, so it is never late."
                )
    if zone is None and any(handin.time for handin in sorting.handins):
        sorting.notes.append(taken_as_utc("Moodle"))


def gradebook(header: Cells, rows: list[Cells]) -> Gradebook | None:
    """A worksheet goes back whole, since an empty comment would overwrite one."""
    if sheet := worksheet_in(header, rows):
        return Gradebook(
            "Moodle",
            [Column(sheet.grade, "", "", sheet.maximum)],
            list(range(sheet.grade)),
            list(range(sheet.grade + 1, len(header))),
            dialect=lambda exported: Dialect(),
            is_locked=lambda row: row[sheet.changeable].casefold().startswith("n"),  # No, Nein, Non
        )
    columns = [
        Column(n, h, h[:-7]) for n, h in enumerate(header) if h.casefold().endswith(" (real)")
    ]
    return Gradebook("Moodle", columns, list(range(columns[0].place))) if columns else None
