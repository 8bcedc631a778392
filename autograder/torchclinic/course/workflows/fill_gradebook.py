"""Fill a lesson's marks into the gradebook that an LMS exported, ready to upload."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchclinic.course.data.folder import Course
from torchclinic.course.data.results import Status
from torchclinic.course.intake import ledger
from torchclinic.course.intake.names import words
from torchclinic.course.intake.roster import entries_in
from torchclinic.course.lms import blackboard, brightspace, canvas, moodle
from torchclinic.course.lms.gradebook import Column, Gradebook
from torchclinic.course.lms.matching import rows_of_students
from torchclinic.course.records.marks import Row
from torchclinic.course.sheets import Cells, Dialect, is_workbook, number_in, read_bytes, read_csv
from torchclinic.course.text import require_encoding
from torchclinic.course.workflows.read_marks import read_rows
from torchclinic.errors import InputError
from torchclinic.words import count, listed

_HEADER = r"\bsection\b.*\(\d+\)|username|end-of-line|identifier|e-?mail"
_SPELLINGS = {
    heading.casefold(): heading
    for heading in [
        *["Student", "LastName", "ID", "SIS User ID", "SIS Login ID", "Section"],
        *["Username", "OrgDefinedId", "End-of-Line Indicator"],
    ]
}
_EXCUSED = {"ex", "excused", "exempt", "exempted", "n/a"}
_MOST_TITLE_ROWS = 50
_NO_WORK, _EXCUSAL, _LOCKED = "as they handed in nothing", "as excused there", "as locked there"
_DROPPED = "as dropped"


@dataclass
class Filled:
    data: bytes = b""
    marks: int = 0
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by reason

    @property
    def needs_a_person(self) -> bool:
        return bool(self.left_out.keys() - {_NO_WORK, _EXCUSAL, _DROPPED})


def fill(
    course: Course, lesson: str, theirs: Path, wanted: str | None, encoding: str | None
) -> Filled:
    require_encoding(encoding)
    if is_workbook(data := read_bytes(theirs)):
        raise InputError(f"{theirs} is a workbook; export the gradebook as CSV or plain text.")
    table, dialect = read_csv(data, _HEADER, encoding)
    header, body, book = _recognise(table, theirs)
    rows = read_rows(course, [lesson], with_dropped=True)
    if all(row.score is None for row in rows):
        raise InputError(f"Nobody has a mark in {lesson} yet; run `clinic grade`.")
    column, out_of = _column(book, wanted, rows[0], theirs), rows[0].max_score
    scale = column.maximum / out_of if column.maximum and out_of else 1
    filled = Filled(notes=[f"Filled the column {column.title!r} for {book.system}."])
    if not column.maximum:
        filled.notes.append(f"The file gives it no maximum, so marks are out of {out_of:g}.")
    elif scale != 1:
        filled.notes.append(f"Marks were scaled from {out_of:g} points to {column.maximum:g}.")

    headings = ["Canvas ID" if (book.system, h) == ("Canvas", "ID") else h for h in header]
    people = entries_in(headings, body, theirs, [])
    found = rows_of_students(people, rows, ledger.read(course.root, lesson), filled.notes)
    point, marked, changed = _decimal_sign(body, dialect), [], 0
    for place, person in people.items():
        line, row = body[place], found.get(place)
        before = line[column.place].strip()
        why = _LOCKED if book.is_locked(line) else _why_no_mark(row)
        if why := _EXCUSAL if before.casefold() in _EXCUSED else why:
            filled.left_out[why].append(row.student_id if row else person.name or person.student.id)
        elif row:
            mark = round((row.score or 0) * scale, 2)
            if book.system == "Moodle" and column.maximum and mark > column.maximum:
                mark = column.maximum
                filled.notes.append(
                    f"{row.student_id} has the maximum, since Moodle takes no more."
                )
            changed += number_in(before) not in (None, mark)
            line[column.place] = f"{mark:.2f}".replace(".", point)
            marked.append(line)
    placed = {row.student_id for row in found.values()}
    for row in rows:
        if row.student_id not in placed and row.status is not Status.MISSING:
            filled.left_out[f"unmatched, as no one row of {theirs.name} is theirs"].append(
                row.student_id
            )
    filled.notes += [f"This replaces {count(changed, 'different mark')} there."] * bool(changed)

    header = [book.headings.get(place, heading) for place, heading in enumerate(header)]
    places = [*book.before, column.place, *book.after]
    upload = [[line[place] for place in places] for line in (header, *book.preamble, *marked)]
    filled.data, filled.marks = book.dialect(dialect).write(upload), len(marked)
    return filled


def _recognise(table: list[Cells], path: Path) -> tuple[Cells, dict[int, Cells], Gradebook]:
    """The header, the rows under it by their numbers, and what an LMS makes of them."""
    rows = {number: row for number, row in enumerate(table, 1) if any(map(str.strip, row))}
    for start in list(rows)[:_MOST_TITLE_ROWS]:
        header = [_SPELLINGS.get(cell.strip().casefold(), cell.strip()) for cell in rows[start]]
        body = {n: row + [""] * (len(header) - len(row)) for n, row in rows.items() if n > start}
        for lms in (canvas, blackboard, brightspace, moodle):
            if book := lms.gradebook(header, list(body.values())):
                return header, body, book
    raise InputError(
        f"{path} is not a gradebook as Canvas, Moodle, Blackboard or Brightspace exports it. "
        "Give the export with its headings unchanged; or leave --into out, for a plain table."
    )


def _column(book: Gradebook, wanted: str | None, row: Row, path: Path) -> Column:
    """By the whole title; or else the one whose title holds the lesson's name, or its number."""
    if book.columns and not book.columns[0].title:  # a worksheet has just the one
        return replace(book.columns[0], title=row.lesson)

    def plain(text: str) -> str:
        return " ".join(word.lstrip("0") or "0" for word in words(text))

    title = row.assignment.title
    sought = [wanted] if wanted else [row.lesson, title, *re.findall(r"^lesson \d+", plain(title))]
    for fits in (str.__eq__, lambda title, name: f" {name} " in f" {title} "):
        for name in map(plain, sought):
            found = [
                c for c in book.columns if any(fits(plain(t), name) for t in (c.title, c.heading))
            ]
            if len(found) == 1:
                return found[0]
    titles = listed([column.heading for column in book.columns], 30) if book.columns else "none"
    raise InputError(
        f"No one column of {path} is called {sought[0]!r}. Name it with --column, or make it in "
        f"{book.system} and export again. Its columns of marks: {titles}."
    )


def _decimal_sign(body: dict[int, Cells], dialect: Dialect) -> str:
    """As in the file's own numbers; with none, as the separator suggests."""
    numbers = (re.fullmatch(r"\d+([.,])\d+", c.strip()) for row in body.values() for c in row)
    return next((found[1] for found in numbers if found), "," if dialect.separator == ";" else ".")


def _why_no_mark(row: Row | None) -> str:
    if row is None:
        return "unmatched, as not in this course"
    if row.is_dropped:
        return _DROPPED
    if row.status is Status.MISSING:
        return _NO_WORK
    if row.status is Status.ERROR or row.is_stale:
        return "ungraded until `clinic grade` is run"
    if row.status is not Status.GRADED:
        return "in review" if row.status is Status.REVIEW else "ungraded, as the file is unreadable"
    waits = any(mark.needs_marking for mark in row.marks)
    return "ungraded, with answers still to mark by hand" if waits else ""
