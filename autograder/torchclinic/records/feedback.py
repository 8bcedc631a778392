"""Each student's feedback page: marks, diagnoses and comments, and never a test's source."""

import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from torchclinic.checks.result import RECEIPT, Outcome, Result
from torchclinic.course.folder import Course
from torchclinic.course.lesson_source import LessonSource
from torchclinic.files import remove_folder, replace_folder
from torchclinic.grading.task import Status
from torchclinic.intake import feedback_name
from torchclinic.records.marks import ItemMark, Row
from torchclinic.records.pages import render, title_of

# `nbgrader release_feedback` finds a student's inbox by these.
EXCHANGE_FILES = ("timestamp.txt", "submission_secret.txt")

Cell = dict[str, Any]


@dataclass(frozen=True)
class Test:
    kind: str
    points: float
    result: Result
    repeats: bool  # an earlier test has said the same


@dataclass(frozen=True)
class Section:
    mark: ItemMark
    title: str
    answer: str
    tests: list[Test]


def has_feedback(row: Row) -> bool:
    """Work that we failed to grade gets no page: the student has nothing to learn from it."""
    return row.status.is_scored or row.status is Status.UNREADABLE


def write_feedback(course: Course, rows: list[Row]) -> None:
    """A page for each notebook under `feedback/`, where nbgrader expects it."""
    for source, row in _with_sources(course, rows):
        folder = course.feedback(row.lesson, row.student_id)
        if not has_feedback(row):
            remove_folder(folder)
            continue
        files = {f"{t.name}.html": page(source, row, t.name) for t in source.templates}
        for name in EXCHANGE_FILES:
            path = course.submitted(row.lesson, row.student_id) / name
            if path.is_file() and not path.is_symlink():
                files[name] = path.read_bytes()
        replace_folder(folder, files)


def feedback_zip(course: Course, rows: list[Row]) -> bytes:
    """A page a student, named as their LMS wants it. Several lessons get a folder each."""
    rows = [row for row in rows if has_feedback(row)]
    several = len({row.lesson for row in rows}) > 1
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for source, row in _with_sources(course, rows):
            name = feedback_name(course.root, row.lesson, row.student_id)
            archive.writestr(f"{row.lesson}/{name}" if several else name, page(source, row))
    return buffer.getvalue()


def page(source: LessonSource, row: Row, notebook: str | None = None) -> bytes:
    sections = []
    for template in source.templates:
        if row.status.is_scored and notebook in (None, template.name):
            cells = _graded_cells(source, row, template.name)
            sections += [_section(m, cells) for m in row.marks if m.item.notebook == template.name]
    return render("feedback.html", title=title_of(source), row=row, sections=sections)


def _with_sources(course: Course, rows: list[Row]) -> Iterator[tuple[LessonSource, Row]]:
    sources = {row.lesson: LessonSource(course, row.lesson) for row in rows}
    return ((sources[row.lesson], row) for row in rows)


def _graded_cells(source: LessonSource, row: Row, notebook: str) -> dict[str, Cell]:
    path = source.course.autograded(row.lesson, row.student_id) / f"{notebook}.ipynb"
    cells = json.loads(path.read_bytes())["cells"] if path.is_file() else []
    return {cell["metadata"].get("nbgrader", {}).get("grade_id"): cell for cell in cells}


def _section(mark: ItemMark, cells: dict[str, Cell]) -> Section:
    item = mark.item
    tests: list[Test] = []
    for name, points in item.cells.items():
        if name in cells and not _is(cells[name], "solution") and not _is(cells[name], "task"):
            result = _result(cells[name])
            repeats = any(test.result.sentence == result.sentence for test in tests)
            tests.append(Test(_kind(name), points, result, repeats))
    cell = cells.get(item.id)
    answer = "".join(cell["source"]) if cell and _is(cell, "solution") else ""
    untitled = f"Marked by hand: {item.key}" if item.by_hand else item.key
    title = next((test.result.title for test in tests if test.result.title), untitled)
    return Section(mark, title, answer, tests)


def _is(cell: Cell, kind: str) -> bool:
    return bool(cell["metadata"]["nbgrader"].get(kind))


def _kind(cell: str) -> str:
    if cell.endswith("_visible"):
        return "Visible check"
    aspect = cell.partition("_hidden_")[2].replace("_", " ")
    return f"Hidden test: {aspect}" if aspect else f"Test {cell}"


def _result(cell: Cell) -> Result:
    outputs = cell.get("outputs", [])
    for output in reversed(outputs):
        if RECEIPT in output.get("data", {}):
            return replace(Result.from_json(output["data"][RECEIPT]["result"]), printed="")
    for output in outputs:  # graded by nbgrader alone
        if output["output_type"] == "error":
            trace = f"{output['ename']}: {output['evalue']}"
            return Result(Outcome.WRONG, saw="The test failed.", trace=trace)
    return Result(Outcome.RIGHT)
