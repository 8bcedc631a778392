import csv
import random
import shutil
from dataclasses import replace

import pytest
from nbgrader.api import Gradebook
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from helpers import RIGHT, as_bytes, clinic, student_notebook, submit
from lms_helpers import cells, take_in
from torchclinic.course.data.course import Course
from torchclinic.course.records.marking_sheet import as_csv, read_lines
from torchclinic.course.spreadsheets import Dialect
from torchclinic.course.workflows import written_marks
from torchclinic.course.workflows.written_marks import questions_of, read_marks_in
from torchclinic.errors import InputError

ANSWERS = {
    "007": "=1+1 is not floored",
    "ann": 'It "floors";\nso, 1.',
    "bo": "Ünsure",
    "mar1": "It rounds.",
}


@pytest.fixture(scope="module")
def graded(released_course, tmp_path_factory):
    course = shutil.copytree(released_course, tmp_path_factory.mktemp("written") / "course")
    for student, answer in ANSWERS.items():
        submit(course, student, student_notebook(course, **RIGHT, explain=answer))
    submit(course, "blank", student_notebook(course))
    clinic("grade", cwd=course)
    for name in ("sheet.csv", "sheet.xlsx"):
        clinic("marks", "tiny", "-o", name, cwd=course)
    return course


@pytest.fixture
def course(graded, tmp_path):
    return shutil.copytree(graded, tmp_path / "course")


def marked(course, name, encoding="utf-8", separator=",", sheet="sheet.csv", **given):
    """A marker's copy of the sheet, with their own rows alone."""
    rows = cells((course / sheet).read_bytes(), "utf-8-sig")
    kept = [[r[0], r[1], *given[r[0]], r[4]] for r in rows[4:] if r[0] in given]
    with (course / name).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows[:4] + kept)
    return name


def read(course, *sheets, status=0):
    return clinic("marks", "tiny", "--read", *sheets, cwd=course, status=status).stdout


def stored(course):
    with Gradebook(f"sqlite:///{course}/gradebook.db") as book:
        where = {
            s.student_id: ("explain", "tiny", "tiny", s.student_id)
            for s in book.assignment_submissions("tiny")
        }
        pairs = {
            s: (book.find_grade(*at).manual_score, book.find_comment(*at).manual_comment)
            for s, at in where.items()
        }
    return {student: pair for student, pair in pairs.items() if pair != (None, None)}


def test_a_sheet_asked_for_before_grading_leaves_its_name_free(released_course, tmp_path):
    course = shutil.copytree(released_course, tmp_path / "course")
    submit(course, "ann", student_notebook(course, **RIGHT, explain="It floors."))
    said = clinic("marks", "tiny", "-o", "sheet.csv", cwd=course, status=1).stdout
    assert "needs `clinic grade` first" in said and "No sheet was written" in said
    assert not (course / "sheet.csv").exists()


def test_reading_marks_names_the_work_that_is_not_graded_yet(course):
    submit(course, "late", student_notebook(course, **RIGHT, explain="It floors."))
    said = read(course, marked(course, "all.csv", **dict.fromkeys(ANSWERS, ("1", ""))))
    assert "0 still to mark" in said and "Not counted: late, whose work needs" in said


def test_a_sheet_has_the_question_the_rubric_and_the_answers_as_text(course):
    (tab,) = (book := CalamineWorkbook.from_path(course / "sheet.xlsx")).sheet_names
    rows = book.get_sheet_by_name(tab).to_python()
    assert "lose the half" in rows[0][1] and rows[1][1].startswith("It rounds down.")
    assert {row[0]: row[1] for row in rows[4:]} == ANSWERS
    assert cells((course / "sheet.csv").read_bytes(), "utf-8-sig")[4][1] == "'" + ANSWERS["007"]
    assert "exists" in clinic("marks", "tiny", "-o", "sheet.csv", cwd=course, status=2).stderr


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_markers_work_apart(course, encoding, separator):
    one = marked(course, "one.csv", encoding, separator, ann=("1,5", "Süß; but, why?"))
    rows = cells((course / "sheet.csv").read_bytes(), "utf-8-sig")
    with Workbook(course / "two.xlsx") as book:
        tab = book.add_worksheet()
        tab.write_row(2, 1, rows[3])
        tab.write_row(4, 1, [7, "", 0, "", rows[4][4]])
    for _ in range(2):
        assert "2 still to mark" in read(course, one, "two.xlsx", "sheet.xlsx")
        assert stored(course) == {"ann": (1.5, "Süß; but, why?"), "007": (0, None)}


@pytest.mark.parametrize("mark", ["2.5", "-1", "good", "nan", "1/2"])
def test_a_mark_out_of_range_is_refused_by_its_row(course, mark):
    said = read(course, marked(course, "m.csv", ann=(mark, "x"), bo=("2", "")), status=1)
    assert "m.csv, row 5 (ann)" in said and "from 0 to 2" in said
    assert stored(course) == {"bo": (2, None)}


@pytest.mark.slow
def test_markers_who_disagree_are_refused_together_or_in_turn(course):
    one = marked(course, "one.csv", ann=("1", ""), bo=("2", "Good."))
    two = marked(course, "two.csv", ann=("2", ""), bo=("2", "Clear."))
    assert "1 in one.csv, row 5; 2 in two.csv, row 5" in read(course, one, two, status=1)
    assert stored(course) == {"bo": (2, "Good.\n\nClear.")}
    read(course, one)
    assert "1 in the gradebook" in read(course, two, status=1)
    clinic("marks", "tiny", "-o", "again.csv", cwd=course)
    read(course, marked(course, "final.csv", sheet="again.csv", ann=("2", ""), bo=("2", "Fine.")))
    assert stored(course) == {"ann": (2, None), "bo": (2, "Fine.")}


def test_markers_disagree_though_their_sheets_have_one_name(course):
    (course / "other").mkdir()
    one = marked(course, "m.csv", ann=("1", ""))
    two = marked(course, "other/m.csv", ann=("2", ""))
    assert "markers disagree" in read(course, one, two, status=1)
    assert not stored(course)


@pytest.mark.slow
def test_an_answer_that_has_changed_is_refused(course):
    sheet = marked(course, "m.csv", ann=("2", ""))
    submit(course, "ann", student_notebook(course, **RIGHT, explain="Something else."))
    assert "work has changed" in read(course, sheet, status=1)
    clinic("grade", cwd=course)
    assert "have changed since" in read(course, sheet, status=1)
    assert not stored(course)


def test_one_unusable_sheet_stops_them_all(course):
    (course / "other.csv").write_text("id,mark\nbo,2\n")
    read(course, marked(course, "m.csv", ann=("2", "")), "other.csv", status=2)
    assert not stored(course)


def test_a_column_that_was_sorted_alone_is_noticed(course):
    path = course / marked(course, "m.csv", ann=("2", ""))
    path.write_text(path.read_text().replace("\nann,", "\nbo,"))
    assert "sort whole rows" in read(course, path, status=1)


def sheet_rows(course, mark="1"):
    """Return the three rows above the header, the header, and each student's marked row."""
    rows = cells((course / "sheet.csv").read_bytes(), "utf-8-sig")
    return rows[:3], rows[3], {row[0]: [*row[:2], mark, *row[3:]] for row in rows[4:]}


def take(course, rows, encoding="utf-8"):
    """Read the rows in as a sheet, and return the refusals."""
    (course / "m.csv").write_bytes(Dialect(encoding=encoding).write(rows))
    return read_marks_in(Course.open(course), "tiny", [course / "m.csv"]).refused


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_rubric_or_an_answer_does_not_decide_the_separator(graded, tmp_path, separator):
    [question], _ = questions_of(Course.open(graded), "tiny")
    question.answers[0] = replace(
        question.answers[0], text="So:\nStudent;Answer;Mark;Comment;Key;x"
    )
    rubric = "Give one mark for the missing key; give one for the prefix"
    rows = cells(as_csv([replace(question, rubric=rubric)]), "utf-8-sig")
    (tmp_path / "m.csv").write_bytes(Dialect(separator).write(rows))
    assert [line.key for line in read_lines(tmp_path / "m.csv")] == [
        answer.key for answer in question.answers
    ]


def test_rows_and_columns_may_come_in_any_order(course):
    titles, header, answers = sheet_rows(course)
    table = [*titles, header]
    table += [
        [*row[:2], f"0.{n}", f"For {row[0]}", row[4]] for n, row in enumerate(answers.values())
    ]
    generator = random.Random(0)
    wanted = {(student, n / 10, f"For {student}") for n, student in enumerate(answers)}
    for _ in range(40):
        places = generator.sample(range(5), 5)
        shuffled = generator.sample(table, len(table))
        rows = [[[*row, "", "", ""][n] for n in places] for row in shuffled]
        (course / "m.csv").write_bytes(Dialect().write(rows))
        lines = read_lines(course / "m.csv")
        assert {(line.student, line.new_mark, line.comment) for line in lines} == wanted
    assert not take(course, rows)
    assert stored(course) == {student: (mark, comment) for student, mark, comment in wanted}


@pytest.mark.parametrize("shown", ["Mar-01", "1-Mar", "2001-03-01", "Mar 1, 2030", "36951"])
def test_an_id_that_became_a_date_is_read_by_its_key(course, shown):
    _, header, answers = sheet_rows(course)
    assert not take(course, [header, [shown, *answers["mar1"][1:]]])
    assert stored(course) == {"mar1": (1, None)}


@pytest.mark.parametrize("column", [0, 1, 4], ids=["students", "answers", "keys"])
def test_a_column_that_was_sorted_alone_is_refused_though_ids_were_reformatted(course, column):
    _, header, answers = sheet_rows(course)
    answers["mar1"][0], answers["007"][0] = "Mar-01", "7"
    rows = list(answers.values())
    for row, cell in zip(rows, [row[column] for row in reversed(rows)], strict=True):
        row[column] = cell
    refused = take(course, [header, *rows])
    assert len(refused) == 4 and all("sort whole rows" in why for why in refused)
    assert not stored(course)


def test_a_tab_without_its_header_is_not_passed_over(course):
    _, header, answers = sheet_rows(course)
    with Workbook(course / "m.xlsx") as book:
        first, second = book.add_worksheet(), book.add_worksheet()
        first.write_row(0, 0, header)
        first.write_row(1, 0, answers["ann"])
        second.write_row(0, 0, answers["bo"])
    with pytest.raises(InputError, match="tab 2, row 1 has no header"):
        read_lines(course / "m.xlsx")


def test_a_mark_with_three_decimals_is_no_thousand(course):
    _, header, answers = sheet_rows(course, mark="1,250")
    assert not take(course, [header, answers["bo"]])
    assert stored(course) == {"bo": (1.25, None)}


def test_a_mark_that_may_be_a_thousand_is_refused(course, monkeypatch):
    _, header, answers = sheet_rows(course, mark="1,250")
    [question], _ = questions_of(Course.open(course), "tiny")
    item = replace(question.item, cells={"explain": 2000})
    question = replace(question, answers=[replace(a, item=item) for a in question.answers])
    monkeypatch.setattr(written_marks, "questions_of", lambda *_: ([question], []))
    [why] = take(course, [header, answers["bo"]])
    assert "may mean 1250 or 1.25" in why and not stored(course)


def test_a_row_that_was_pasted_one_column_off_is_refused(course):
    _, header, answers = sheet_rows(course)
    with pytest.raises(InputError, match="row 2 has its key outside the column Key"):
        take(course, [header, ["", *answers["bo"]]])


def test_a_comment_that_a_spreadsheet_damaged_never_replaces_the_stored_one(course):
    _, header, answers = sheet_rows(course)
    answers["bo"][3] = "Only if x ≥ 0."
    take(course, [header, answers["bo"]])
    rows = cells(as_csv(questions_of(Course.open(course), "tiny")[0]), "utf-8-sig")
    assert not take(course, rows, encoding="cp1252")
    [why] = take(course, [[cell.replace("Only if x ≥ 0.", "#NAME?") for cell in r] for r in rows])
    assert "took the comment for a formula" in why
    assert stored(course) == {"bo": (1, "Only if x ≥ 0.")}


@pytest.mark.slow
def test_a_group_is_marked_once(course):
    work = as_bytes(student_notebook(course, **RIGHT, explain="We agree."))
    take_in(course, {"Reds/tiny.ipynb": work}, "id,group\ncy,Reds\ndi,Reds\n")
    clinic("grade", cwd=course)
    clinic("marks", "tiny", "-o", "all.csv", cwd=course)
    read(course, marked(course, "m.csv", sheet="all.csv", **{"cy, di": ("1", "Hm.")}))
    assert stored(course) == {"cy": (1, "Hm."), "di": (1, "Hm.")}
