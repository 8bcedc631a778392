"""Export written answers to marking sheets, and read the marks back from those sheets."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from torchclinic.course.data.course import Course
from torchclinic.course.data.results import Status
from torchclinic.course.intake.names import folded
from torchclinic.course.lessons.rubrics import rubrics_of
from torchclinic.course.lessons.source import LessonSource
from torchclinic.course.records.database import open_gradebook, submissions_of
from torchclinic.course.records.graded_answers import Cell, answer_in, graded_cells, is_a
from torchclinic.course.records.manual_marks import give
from torchclinic.course.records.marking_sheet import (
    Line,
    Question,
    WrittenAnswer,
    fingerprint,
    read_lines,
)
from torchclinic.course.records.marks import ItemMark, StudentMarks, items_of
from torchclinic.course.spreadsheets import number_readings
from torchclinic.course.workflows.current_marks import read_rows
from torchclinic.errors import InputError

Decision = tuple[float | None, str]  # a mark and a comment
_SORT_WHOLE_ROWS = "sort whole rows, and not single columns"
_DATE_OR_NUMBER = re.compile(r"\d.*|[^\W\d]{3,9}[-.\d]+")
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[?!]|#N/A|Err:\d{3}")


@dataclass
class Taken:
    answers: int = 0
    refused: list[str] = field(default_factory=list)
    waiting: int = 0  # answers that still need a mark
    ungraded: list[StudentMarks] = field(default_factory=list)  # work that `waiting` cannot count


def questions_of(course: Course, lesson: str) -> tuple[list[Question], list[StudentMarks]]:
    """Return the hand-marked questions with their answers, and the work that is not yet graded.

    The answers in ungraded work cannot be marked until that work has been graded.
    """
    source, rows = LessonSource(course, lesson), read_rows(course, [lesson])
    rubrics = rubrics_of(source)
    questions = {
        item.key: Question(item, rubric.question, rubric.text, [])
        for item in items_of(source.assignment)
        if (rubric := rubrics.get((item.notebook, item.id))) and item.by_hand
    }
    if not questions:
        raise InputError(f"{lesson} has nothing to mark by hand.")
    notebooks = {question.item.notebook for question in questions.values()}
    firsts: dict[tuple[str, ...], WrittenAnswer] = {}
    for row in (row for row in rows if row.status.is_scored and not row.is_stale):
        cells = {name: graded_cells(course, row, name) for name in notebooks}
        for mark in row.marks:
            # An answer that needs no marking and has no manual mark is blank, so skip it.
            if mark.item.by_hand and (mark.needs_marking or mark.overridden):
                answer = _answer(row, mark, cells[mark.item.notebook].get(mark.item.id, {}))
                alike = row.group or f" {row.student_id}", mark.item.key, *answer.key[1:]
                if (first := firsts.setdefault(alike, answer)) is answer:
                    questions[mark.item.key].answers.append(answer)
                else:
                    first.mates.append(row.student_id)
    ungraded = [row for row in rows if row.is_stale or row.status is Status.ERROR]
    return list(questions.values()), ungraded


def _answer(row: StudentMarks, mark: ItemMark, cell: Cell) -> WrittenAnswer:
    text = answer_in(cell) if is_a(cell, "solution") else "[See it in formgrader.]"
    pictures = cell.get("attachments")
    version = fingerprint(text, pictures, mark.item.max_score)
    if pictures:
        text += "\n[It has pictures; see them in formgrader.]"
    given = None if mark.needs_marking else round((mark.score or 0.0) - mark.extra_credit, 6) + 0.0
    return WrittenAnswer(
        row.lesson, row.student_id, mark.item, text, version, given, "".join(mark.comments), []
    )


def read_marks_in(course: Course, lesson: str, sheets: list[Path]) -> Taken:
    """Save the marks and comments from the sheets' valid rows, in one database transaction."""
    lines = [line for sheet in sheets for line in read_lines(sheet) if line.is_edited]
    taken, by_answer = Taken(), defaultdict(list)
    with course.locked():
        questions, taken.ungraded = questions_of(course, lesson)
        answers = {a.key[0]: a for q in questions for a in q.answers}
        students = set(map(_comparable, course.students_with_work(lesson)))
        texts = {fingerprint(answer.text) for answer in answers.values()}
        for line in lines:
            answer = answers.get(line.key[0]) if line.key else None
            if why := _fault(line, answer, students, texts):
                taken.refused.append(f"{line.where} ({line.student}): {why}.")
            else:
                by_answer[line.key[0]].append(line)
        decided = {
            who: decision
            for who, given in by_answer.items()
            if (decision := _agreed(answers[who], given, taken.refused))
        }
        with open_gradebook(course) as gradebook:
            submissions = submissions_of(gradebook, lesson)
            for who, decision in decided.items():
                answer = answers[who]
                for student in (answer.student, *answer.mates):
                    give(submissions[student], (answer.item.notebook, answer.item.id), *decision)
            gradebook.db.commit()
    # Reading the rows also stores the late penalties for the new marks.
    read_rows(course, [lesson])
    taken.answers = len(decided)
    taken.waiting = sum(decided.get(who, [a.mark])[0] is None for who, a in answers.items())
    return taken


def _fault(line: Line, answer: WrittenAnswer | None, students: set[str], texts: set[str]) -> str:
    """Return the reason for refusing a sheet's row, or "" if the row is valid.

    `students` holds every student id in the lesson, and `texts` holds every answer's fingerprint.
    """
    if not line.key:
        return "its key is gone"
    if answer is None:
        return "it is another lesson's, or the student was dropped, or their work has changed"
    if _names_someone_else(line, answer, students):
        return f"its key is {answer.student}'s; {_SORT_WHOLE_ROWS}"
    if line.key[1] != answer.key[1]:
        return "the answer or its points have changed since the sheet was written"
    shown = fingerprint(line.answer)
    if line.answer and shown != fingerprint(answer.text) and shown in texts:
        return f"its key belongs to another answer than the one that it shows; {_SORT_WHOLE_ROWS}"
    possible = [number for number in line.numbers if 0 <= number <= answer.item.max_score]
    if line.mark and not possible:
        return f"the mark {line.mark!r} is not a number from 0 to {answer.item.max_score:g}"
    if len(possible) > 1 and line.new_mark is not None:
        low, high = possible
        return (
            f"the mark {line.mark!r} may mean {high:g} or {low:g}; write {high:g} or {line.mark}0"
        )
    if _FORMULA_ERROR.fullmatch(line.new_comment):
        return f"a spreadsheet took the comment for a formula, and left {line.comment} in its place"
    return ""


def _names_someone_else(line: Line, answer: WrittenAnswer, students: set[str]) -> bool:
    """Whether the row shows a different student than the student that its key refers to.

    That happens when a marker sorts one column alone. An id that a spreadsheet has only reformatted
    does not count. A spreadsheet may round a long number, or turn `mar1` into the date `Mar-01`.
    Such a result contains a digit, and is not any student's id.
    """
    shown = _comparable(line.student.partition(", ")[0])
    if not line.student or shown == _comparable(answer.student):
        return False
    if shown in students:
        return True
    if answer.student.isdigit():
        return not number_readings(line.student)
    return not (_DATE_OR_NUMBER.fullmatch(answer.student) and re.search(r"\d", line.student))


def _comparable(student: str) -> str:
    return folded(student).lstrip("'0")


def _is_lossy_copy(comment: str, original: str) -> bool:
    """Whether `comment` is just `original` with some non-ASCII characters turned into `?`.

    Saving a CSV file in a legacy encoding does that to the characters that the encoding lacks.
    """
    pattern = "".join(
        re.escape(c) if c.isascii() else rf"(?:{re.escape(c)}|\?\??)"
        for c in " ".join(original.split())
    )
    return bool(re.fullmatch(pattern, " ".join(comment.split())))


def _agreed(answer: WrittenAnswer, lines: list[Line], refused: list[str]) -> Decision | None:
    """Combine the rows for one answer into a mark and a comment.

    If the marks disagree, add a message to `refused` and return None. A mark that was entered in
    the gradebook after the sheet was written counts as another marker's mark.
    """
    marks = [(line.where, line.new_mark) for line in lines if line.new_mark is not None]
    if answer.mark is not None and any(line.key[2] != answer.key[2] for line in lines):
        marks.append(("the gradebook", answer.mark))
    if len({mark for _, mark in marks}) > 1:
        given = "; ".join(f"{mark:g} in {where}" for where, mark in marks)
        refused.append(f"{answer.student}, {answer.item.key}: markers disagree: {given}.")
        return None
    comments = [line.new_comment for line in lines if line.new_comment]
    comments = [comment for comment in comments if not _is_lossy_copy(comment, answer.comment)]
    if any(line.key[3] != answer.key[3] for line in lines):
        comments = [answer.comment, *(c for c in comments if c not in answer.comment)]
    comment = "\n\n".join(filter(None, dict.fromkeys(comments))) or answer.comment
    return marks[0][1] if marks else answer.mark, comment
