"""Formgrader, with each submission's status, rubrics, sanitised answers, and no network.

It has no settings for this, so importing this module replaces some of its handlers' methods. They
act as before for a course that does not call `configure`.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import pass_context
from nbconvert import HTMLExporter
from nbgrader.api import Comment, Grade, Gradebook
from nbgrader.server_extensions.formgrader import apihandlers, base
from tornado import web

from torchclinic.checks.html import markup
from torchclinic.course.data.fence import as_written
from torchclinic.course.data.folder import Course
from torchclinic.course.data.results import Status
from torchclinic.course.hooks.required import require
from torchclinic.course.intake import ledger
from torchclinic.course.lessons.rubrics import rubrics_of
from torchclinic.course.lessons.source import LessonSource
from torchclinic.course.records.by_hand import share
from torchclinic.course.records.markdown import to_html
from torchclinic.course.records.marks import NOT_GRADED, Row
from torchclinic.course.records.pages import render
from torchclinic.course.workflows.read_marks import read_rows
from torchclinic.course.workflows.resolve import resolve
from torchclinic.errors import ClinicError

_SCRIPT = f"<script>{Path(__file__).with_suffix('.js').read_text('utf-8')}</script>"
_STYLE = "<style>.rendered_html img { max-width: 100% }</style>"
_RUBRIC = (
    '<div class="alert alert-info clinic-rubric" style="font-size: 14px"><b>Rubric</b>{}</div>'
)
_REMOTE_SCRIPT = re.compile(r'<script src="https?://[^>]*>\s*</script>')
Method = Callable[..., Any]


def _replaces(owner: type, name: str) -> Callable[[Method], None]:
    """The new method also gets the course, and the stock method with its arguments filled in."""
    require(f"{owner.__module__}:{owner.__name__}.{name}")
    stock = getattr(owner, name)

    def install(ours: Method) -> None:
        def method(handler: Any, *args: Any, **kwargs: Any) -> Any:
            app = handler.settings["nbgrader_formgrader"]
            as_before = partial(getattr(stock, "fget", stock), handler, *args, **kwargs)
            if "torchclinic" not in str(app.config.Autograde.get("exporter_class")):
                return as_before()
            return ours(handler, Course(app.coursedir, app.config), as_before, *args, **kwargs)

        setattr(owner, name, property(method) if isinstance(stock, property) else method)

    return install


@_replaces(base.BaseHandler, "render")
def _page(handler: Any, course: Course, stock: Method, name: str, **values: Any) -> str:
    if name == "formgrade_404.tpl":  # work that once had a mark, and has none now
        return _banner(course, values["resources"], alone=True)
    return stock() + _SCRIPT


@_replaces(base.BaseHandler, "exporter")
def _exporter(handler: Any, course: Course, stock: Method) -> Any:
    return _SubmissionPage(course, stock())


class _SubmissionPage:
    def __init__(self, course: Course, stock: HTMLExporter) -> None:
        self._course = course
        self._exporter = HTMLExporter(config=stock.config, filters={"markdown2html": _markdown})

    def from_filename(self, path: str, resources: dict[str, Any]) -> tuple[str, None]:
        names = {
            key: escape(resources[key] or "") for key in ("student", "first_name", "last_name")
        }
        page = self._exporter.from_filename(path, resources=resources | names)[0]
        head, start, body = page.partition('<div class="panel-body">')
        head = _REMOTE_SCRIPT.sub("", head).replace("</head>", f"{_SCRIPT}{_STYLE}</head>", 1)
        body = _with_rubrics(body, self._course, resources)
        return head + start + _banner(self._course, resources) + body, None


def _with_rubrics(body: str, course: Course, resources: dict[str, Any]) -> str:
    """Each goes above its answer's comment. It is in no notebook, so no student gets it."""
    with suppress(ClinicError):
        rubrics = rubrics_of(LessonSource(course, resources["assignment_id"]))
        for (notebook, cell), rubric in rubrics.items():
            box = re.search(f'<textarea [^>]*id="{re.escape(cell)}-comment"', body)
            if box and notebook == resources["notebook_id"] and rubric.text:
                body = body.replace(box[0], _RUBRIC.format(to_html(rubric.text)) + box[0], 1)
    return body


@pass_context
def _markdown(context: Any, source: str) -> str:
    return to_html(as_written(source), context.get("cell", {}).get("attachments"))


def _banner(course: Course, resources: dict[str, Any], alone: bool = False) -> str:
    lesson, student = resources["assignment_id"], resources["student"]
    row = _rows(course, lesson, student).get(student)
    return render("status.html", row=row, alone=alone, base_url=resources["base_url"]).decode()


def _rows(course: Course, lesson: str, only: str | None) -> dict[str, Row]:
    """None for an assignment whose source is gone or broken: formgrader must still open."""
    try:
        return {row.student_id: row for row in read_rows(course, course.lessons(lesson), only)}
    except ClinicError:
        return {}


def _with_status(submission: dict[str, Any], row: Row | None) -> dict[str, Any]:
    """nbgrader guesses from its own reading of the timestamp, and knows no late penalty."""
    if row is None or row.status is Status.MISSING:
        return submission
    is_current = not row.is_stale and NOT_GRADED not in row.notes
    said = (row.notes if row.needs_a_person and is_current else []) + row.outdated
    if row.timestamp and not row.is_stale:
        submission |= {"timestamp": row.timestamp.isoformat()}
        submission |= {"display_timestamp": f"{row.timestamp:%Y-%m-%d %H:%M:%S} UTC"}
    return submission | {
        "autograded": is_current and row.status.is_scored,
        "needs_manual_grade": any(mark.needs_marking for mark in row.marks),
        "score": row.score or 0,
        "max_score": row.max_score,
        "clinic_status": row.status if row.needs_a_person and is_current else None,
        "clinic_reason": markup(" ".join(said + ["Flagged."] * row.flagged)),
    }


@_replaces(apihandlers.SubmissionCollectionHandler, "get")
@web.authenticated
def _list(handler: Any, course: Course, stock: Method, lesson: str) -> None:
    rows, listed = _rows(course, lesson, None), handler.api.get_submissions(lesson)
    handler.write(json.dumps([_with_status(s, rows.get(s["student"])) for s in listed]))


@_replaces(apihandlers.SubmissionHandler, "get")
@web.authenticated
def _one(handler: Any, course: Course, stock: Method, lesson: str, student: str) -> None:
    row = _rows(course, lesson, student).get(student)
    handler.write(json.dumps(_with_status(handler.api.get_submission(lesson, student), row)))


@_replaces(apihandlers.FlagSubmissionHandler, "post")
@web.authenticated
def _flag_or_resolve(handler: Any, course: Course, stock: Method, notebook_id: str) -> None:
    handler.gradebook.db.expire_all()  # its session outlives what we write in ours
    notebook = handler.gradebook.find_submission_notebook_by_id(notebook_id)
    lesson, student = notebook.assignment.name, notebook.student.id
    if not handler.get_argument("resolve", ""):
        stock()
        _rows(course, lesson, student)
        return
    try:
        resolve(course, lesson, student)
    except ClinicError as error:
        handler.set_status(409)
        handler.write({"message": str(error)})


# Reading the rows stores what follows from an edit, for tools that ask nbgrader's gradebook.
@_replaces(apihandlers.GradeHandler, "put")
@web.authenticated
def _mark(handler: Any, course: Course, stock: Method, grade_id: str) -> None:
    stock()
    grade = handler.gradebook.find_grade_by_id(grade_id)
    members = _share(handler.gradebook, course, grade)
    for student in members if grade.notebook.assignment.total_seconds_late else ():
        _rows(course, grade.notebook.assignment.name, student)


@_replaces(apihandlers.CommentHandler, "put")
@web.authenticated
def _comment(handler: Any, course: Course, stock: Method, comment_id: str) -> None:
    stock()
    _share(handler.gradebook, course, handler.gradebook.find_comment_by_id(comment_id))


def _share(gradebook: Gradebook, course: Course, given: Grade | Comment) -> list[str]:
    """Returns the student and the rest of their group."""
    submission = given.notebook.assignment
    if mates := ledger.mates(ledger.read(course.root, submission.name), submission.student_id):
        share(gradebook, given, mates)
    return [submission.student_id, *mates]


@_replaces(apihandlers.AssignmentHandler, "put")
@web.authenticated
def _set_due_date(handler: Any, course: Course, stock: Method, lesson: str) -> None:
    stock()
    _rows(course, lesson, None)
