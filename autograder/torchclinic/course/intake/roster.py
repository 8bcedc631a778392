"""Class lists, as spreadsheets and LMSs save them."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import eq
from pathlib import Path

from torchclinic.course.data.limits import MB
from torchclinic.course.data.student import Student
from torchclinic.course.intake.names import folded, nfc, safe_id, split_name, words
from torchclinic.course.intake.worksheet import GROUP_HEADINGS, IDENTIFIER, worksheet_in
from torchclinic.course.sheets import Cells, is_workbook, separator_of
from torchclinic.course.text import decode
from torchclinic.errors import InputError

_MAX_BYTES = 20 * MB
_MAX_TITLE_ROWS = 50
# Headings without case, spaces or punctuation. Within a field, the first that is filled in wins.
_HEADINGS = {
    "id": "studentid studentnumber studentno studentidnumber sisuserid sisid orgdefinedid "
    "idnumber idnummer id userid",
    "username": "username sisloginid loginid login netid",
    "email": "email emailaddress mail studentemail",
    "first": "firstname first givenname givennames forename",
    "last": "lastname last surname familyname",
    "name": "fullname name studentname student",
    "lms": "lmsuserid lmsid canvasuserid canvasid",
    "participant": "identifier",
    "submitted": "lastmodifiedsubmission",
    "group": GROUP_HEADINGS,
}
_KNOWN = {heading for headings in _HEADINGS.values() for heading in headings.split()}
_IDENTIFYING = {h for key in ("id", "username", "email") for h in _HEADINGS[key].split()}
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\ufeff\u200b\u200e\u200f]")
_NOT_STUDENTS = ("points possible", "student, test", "test student")
_NO_HEADER = "has no column headed ID, Student ID, Username or Email; add a header row."


@dataclass(frozen=True)
class Entry:
    """A student, with the other names by which an archive may know them."""

    student: Student
    aliases: tuple[str, ...]
    username: str | None
    group: str = ""
    identifier: str = ""
    """What Moodle's grading worksheet calls them in one assignment: `Participant 7`."""
    submitted: str = ""
    """When they handed that in, as the worksheet writes it."""

    @property
    def participant(self) -> str | None:
        found = IDENTIFIER.fullmatch(self.identifier)
        return found and found[2]

    @property
    def name(self) -> str:
        """`First Last`, or as much of it as is known."""
        return " ".join(filter(None, (self.student.first_name, self.student.last_name)))


@dataclass(frozen=True)
class Roster:
    """A class list in which no two students share an id. `read_roster` makes one."""

    entries: tuple[Entry, ...]
    notes: tuple[str, ...] = ()

    @property
    def students(self) -> list[Student]:
        """In the order of the file."""
        return [entry.student for entry in self.entries]


def read_roster(path: Path, encoding: str | None = None) -> Roster:
    """Read a CSV or tab-separated class list. Raises `InputError` with the line at fault."""
    text, notes = _text_of(path, encoding)
    header, rows = _table(text, path)
    entries: dict[str, tuple[int, Entry]] = {}
    for line, entry in entries_in(header, rows, path, notes).items():
        first_line, first = entries.setdefault(folded(entry.student.id), (line, entry))
        if first != entry:
            raise InputError(
                f"{path}, line {line} gives the id {entry.student.id}, and line {first_line} gives "
                f"{first.student.id}. They would share a folder; give each student their own id."
            )
    if not entries:
        raise InputError(f"{path} lists no students; add a row for each under the header.")
    return Roster(tuple(entry for _, entry in entries.values()), tuple(notes))


def entries_in(
    header: Cells, rows: dict[int, Cells], path: Path, notes: list[str]
) -> dict[int, Entry]:
    """The rows that are students, by their lines."""
    headings = list(map(_heading, header))
    rows = {n: list(map(_value, row)) for n, row in rows.items()}
    rows = {n: r for n, r in rows.items() if not all(map(eq, headings, map(_heading, r)))}
    if worksheet := worksheet_in(header, list(rows.values())):
        headings = [worksheet.named.get(n, heading) for n, heading in enumerate(headings)]
    if not {*_IDENTIFYING, "identifier", "canvasid"} & set(headings):
        raise InputError(f"{path} {_NO_HEADER}")
    found = {n: _entry(headings, row, f"{path}, line {n}", notes) for n, row in rows.items()}
    entries = {n: entry for n, entry in found.items() if entry}
    people = Counter(folded(entry.student.id) for entry in set(entries.values()))
    for n, entry in entries.items():
        if entry.participant and not entry.aliases and people[folded(entry.student.id)] > 1:
            student = replace(entry.student, id=f"{entry.student.id}_{entry.participant}")
            entries[n] = replace(entry, student=student)
    return entries


def _text_of(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the roster {path}: {error.strerror}.") from None
    if is_workbook(data):
        raise InputError(f"{path} is a workbook or a zip; save the roster as CSV UTF-8.")
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is too large for a roster; give the class list as CSV.")
    text, taken = decode(data, encoding)
    notes = []
    if not taken.startswith("utf"):
        notes.append(
            f"{path} is not Unicode, and was read as {taken}. If names look wrong, import again "
            "with --encoding, or save it as CSV UTF-8."
        )
    text = nfc(text).rstrip("\x1a").replace("\0", "")
    return re.sub(r"\r*\n|\r", "\n", text), notes


def _table(text: str, path: Path) -> tuple[Cells, dict[int, Cells]]:
    """The header, which is the line with the most known headings, and the numbered rows below."""
    lines = io.StringIO(text).readlines()
    headings = [set(map(_heading, re.split("[,;\t|]", line))) for line in lines[:_MAX_TITLE_ROWS]]
    known = {n: len(found & _KNOWN) for n, found in enumerate(headings) if found & _IDENTIFYING}
    filled = [n for n, found in enumerate(headings) if any(found)]
    # In another language, a worksheet's header is known only by the participant under it.
    above = (
        n
        for n, below in pairwise(filled)
        if IDENTIFIER.match(lines[below]) and len(headings[n]) > 2
    )
    if (start := max(known, key=known.__getitem__) if known else next(above, None)) is None:
        raise InputError(f"{path} {_NO_HEADER}")
    separator = separator_of("".join(lines[start : start + 20]), ",;\t|")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    rows, line_number = [], start + 1
    try:
        for row in reader:
            if sum(cell.count("\n") for cell in row) and _quote_is_open(lines, line_number, row):
                raise csv.Error("a quotation mark is never closed")
            rows.append((line_number, row))
            line_number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line_number}: {error}; mend that line.") from None
    return rows[0][1], {n: row for n, row in rows[1:] if any(map(_value, row))}


def _quote_is_open(lines: list[str], line_number: int, row: list[str]) -> bool:
    """A stray quotation mark would swallow the students below it."""
    spanned = lines[line_number - 1 : line_number + sum(cell.count("\n") for cell in row)]
    return "".join(spanned).count('"') % 2 == 1


def _heading(cell: str) -> str:
    return "".join(words(_value(cell)))


def _value(cell: str) -> str:
    cell = " ".join(_INVISIBLE.sub("", cell).split())
    # Spreadsheet users protect leading zeros as ="007" or '007.
    protected = re.fullmatch(r"""="(.*)"|'(\d+)""", cell)
    return (protected[1] or protected[2] or "") if protected else cell


def _entry(header: list[str], row: list[str], where: str, notes: list[str]) -> Entry | None:
    if any(row[len(header) :]):
        raise InputError(f"{where} has more cells than the header; quote names with commas.")
    cells = {heading: cell for heading, cell in zip(header, row, strict=False) if cell}
    given = {
        key: [cells[heading] for heading in headings.split() if heading in cells]
        for key, headings in _HEADINGS.items()
    }
    if {"sisuserid", "sisloginid"} & set(header) and "id" in cells:
        # In Canvas's gradebook, ID is Canvas's own number, and the last resort for ours.
        given["lms"].append(cells["id"])
        given["id"].remove(cells["id"])
    one = {key: values[0] if values else None for key, values in given.items()}
    name = one["name"] or ", ".join(filter(None, (one["last"], one["first"])))
    is_canvas = bool(one["name"]) or "section" in header
    if (is_canvas and name.lower() in _NOT_STUDENTS) or (one["username"] or "").endswith(
        "_previewuser"
    ):
        return None
    # Brightspace puts # before both.
    ids, usernames = ([text.lstrip("#") for text in given[key]] for key in ("id", "username"))
    aliases = [a for a in [*(_whole(i, where) for i in ids), *usernames, *given["email"]] if a]
    identifier = aliases[0] if aliases else one["lms"]
    if identifier is None and (participant := IDENTIFIER.fullmatch(one["participant"] or "")):
        identifier = safe_id(one["name"] or participant[0])  # a worksheet may show no more
    is_remark = len(header) > 2 and len(row) == 1 and " " in row[0]
    if identifier is None or not words(identifier) or is_remark or row[0].startswith("# "):
        if any(one.values()):
            notes.append(f"{where} has no id, and was left out: {', '.join(filter(None, row))}")
        return None
    if (folder := safe_id(identifier)) != identifier:
        notes.append(f"{where}: {identifier} cannot name a folder, so it is {folder}.")
    first, last = one["first"], one["last"]
    if one["name"] and not (first and last):
        # Beside a column of first names, Name holds the last.
        first, last = (first, one["name"]) if first else split_name(one["name"])
    lms = one["lms"] and _whole(one["lms"], where)
    student = Student(folder, first, last, one["email"], lms)
    worksheet = (one[key] or "" for key in ("group", "participant", "submitted"))
    return Entry(student, tuple(aliases), usernames[0] if usernames else None, *worksheet)


def _whole(number: str, where: str) -> str:
    """An id that a spreadsheet has formatted as a number, with its digits back."""
    if re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d+", number):
        raise InputError(
            f"{where}: a spreadsheet has rounded the id to {number}; "
            "format the column as text, and save the roster again."
        )
    if re.fullmatch(r"[1-9]\d{0,2}([,'’ ]\d{3})+", number):
        return re.sub(r"\D", "", number)
    return re.sub(r"^(\d+)[.,]00?$", r"\1", number)
