"""Written answers out to a spreadsheet, and what markers made of it back.

Every row ends in a key that says whose answer it is, and what it and its mark were when the sheet
was written. So rows may be sorted, split and pasted together, and an id that a spreadsheet has
taken for a number does no harm.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from torchclinic.course.records.marks import Item
from torchclinic.course.sheets import Dialect, as_text, number_in, read_tables
from torchclinic.errors import InputError

HEADER = ["Student", "Answer", "Mark", "Comment", "Key"]
_KEY = re.compile(r"k([0-9a-f]{12})x([0-9a-f]{8})x([0-9a-f]{8})x([0-9a-f]{8})")
_LONGEST_CELL = 32_000
_WIDTHS = (14, 100, 8, 50, 6)


@dataclass(frozen=True)
class Answer:
    lesson: str
    student: str
    item: Item
    text: str
    version: str  # changes with the answer, its pictures and its points
    mark: float | None
    comment: str
    mates: list[str]  # the others in the group, whom this row marks too

    @property
    def key(self) -> tuple[str, str, str, str]:
        who = fingerprint(self.lesson, self.student, self.item.key, length=12)
        return who, fingerprint(self.version), fingerprint(self.mark), fingerprint(self.comment)


@dataclass(frozen=True)
class Question:
    item: Item
    text: str
    rubric: str
    answers: list[Answer]


@dataclass(frozen=True)
class Line:
    """A row that came back."""

    where: str
    key: tuple[str, ...]  # empty if it was lost
    student: str
    mark: str
    comment: str

    @property
    def new_mark(self) -> float | None:
        """None for a mark that is as the sheet had it: that is nobody's opinion."""
        mark = number_in(self.mark)
        return None if self.key[2:3] == (fingerprint(mark),) else mark

    @property
    def new_comment(self) -> str:
        return "" if self.key[3:] == (fingerprint(self.comment),) else self.comment

    @property
    def is_edited(self) -> bool:
        is_no_number = bool(self.mark) and number_in(self.mark) is None
        return is_no_number or self.new_mark is not None or bool(self.new_comment)


def fingerprint(*parts: object, length: int = 8) -> str:
    """Blind to what a round trip changes: white space, and the quote that guards a formula."""
    text = " ".join(" ".join(map(str, parts)).lstrip("'").split())
    return sha256(text.encode(errors="replace")).hexdigest()[:length]


def _rows(question: Question) -> Iterator[list[object]]:
    yield ["Question", question.text]
    yield ["Rubric", question.rubric]
    yield ["Marks", f"From 0 to {question.item.max_score:g}. Keep each row's key with it."]
    yield list(HEADER)
    for answer in question.answers:
        text = answer.text
        if len(text) > _LONGEST_CELL:
            text = f"{text[:_LONGEST_CELL]}\n[Cut short here; formgrader has the rest.]"
        yield [
            ", ".join([answer.student, *answer.mates]),
            text,
            answer.mark,
            answer.comment,
            "k" + "x".join(answer.key),
        ]


def as_csv(questions: list[Question]) -> bytes:
    rows = (row for question in questions for row in _rows(question))
    return Dialect(encoding="utf-8-sig").write([as_text(cell) for cell in row] for row in rows)


def as_workbook(questions: list[Question]) -> bytes:
    """A tab for each question. Text is stored as text, so none can be taken for a formula."""
    from xlsxwriter import Workbook

    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with Workbook(buffer := io.BytesIO(), options) as book:
        wrapped = {"text_wrap": True, "valign": "top"}
        text, mark = (
            book.add_format(wrapped | {"num_format": "@"}),
            book.add_format(wrapped | {"align": "center"}),
        )
        heading = book.add_format(wrapped | {"bold": True, "bg_color": "#E8ECF1"})
        for number, question in enumerate(questions, 1):
            tab = book.add_worksheet(re.sub(r"[^\w -]", " ", f"{number} {question.item.key}")[:31])
            for column, width in enumerate(_WIDTHS):
                tab.set_column(column, column, width, mark if column == 2 else text)
            for place, row in enumerate(_rows(question)):
                lines = sum(len(line) // _WIDTHS[1] + 1 for line in str(row[1]).split("\n"))
                tab.set_row(place, min(409, 15 * lines + 3), heading if row == HEADER else None)
                for column, value in enumerate(row):
                    if isinstance(value, str):
                        plain = value.encode(errors="replace").decode()
                        tab.write_string(place, column, plain, heading if row == HEADER else text)
                    elif value is not None:
                        tab.write_number(place, column, value)
            limits = {"minimum": 0, "maximum": question.item.max_score}
            rule = {"validate": "decimal", "criteria": "between"} | limits
            tab.data_validation(4, 2, 3 + len(question.answers), 2, rule)
    return buffer.getvalue()


def read_lines(path: Path) -> list[Line]:
    lines = []
    tables = read_tables(path, r"\bmark\b.*\bkey\b|\bkey\b.*\bmark\b")
    for tab, table in enumerate(tables, 1):
        columns: dict[str, int] = {}
        for number, row in enumerate(table, 1):
            headings = [cell.strip().capitalize() for cell in row]
            if {"Mark", "Key"} <= set(headings):
                columns = {name: headings.index(name) for name in HEADER if name in headings}
                continue
            cells = {name: row[n].strip() for name, n in columns.items() if n < len(row)}
            where = f"{path.name}, {f'tab {tab}, ' * (len(tables) > 1)}row {number}"
            if not columns and any(map(_KEY.search, row)):
                raise InputError(f"{where} has no header above it; copy that row in too.")
            key = _KEY.fullmatch(cells.get("Key", "").lower())
            if key or cells.get("Mark") or cells.get("Comment"):
                student, mark, comment = (cells.get(n, "") for n in ("Student", "Mark", "Comment"))
                comment = re.sub(r"^'(?=\s*[-=+@])", "", comment)
                lines.append(Line(where, key.groups() if key else (), student, mark, comment))
    if not lines:
        raise InputError(f"{path} has no rows under the headings Mark and Key.")
    return lines
