import csv
import shutil

import pytest
from nbgrader.api import Gradebook
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from helpers import RIGHT, as_bytes, clinic, student_notebook, submit
from lms_helpers import cells, take_in

ANSWERS = {"007": "=1+1 is not floored", "ann": 'It "floors";\nso, 1.', "bo": "Ünsure"}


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
        assert "1 still to mark" in read(course, one, "two.xlsx", "sheet.xlsx")
        assert stored(course) == {"ann": (1.5, "Süß; but, why?"), "007": (0, None)}


@pytest.mark.parametrize("mark", ["2.5", "-1", "good", "nan", "1/2"])
def test_a_mark_out_of_range_is_refused_by_its_row(course, mark):
    said = read(course, marked(course, "m.csv", ann=(mark, "x"), bo=("2", "")), status=1)
    assert "m.csv, row 5 (ann)" in said and "from 0 to 2" in said
    assert stored(course) == {"bo": (2, None)}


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


def test_a_group_is_marked_once(course):
    work = as_bytes(student_notebook(course, **RIGHT, explain="We agree."))
    take_in(course, {"Reds/tiny.ipynb": work}, "id,group\ncy,Reds\ndi,Reds\n")
    clinic("grade", cwd=course)
    clinic("marks", "tiny", "-o", "all.csv", cwd=course)
    read(course, marked(course, "m.csv", sheet="all.csv", **{"cy, di": ("1", "Hm.")}))
    assert stored(course) == {"cy": (1, "Hm."), "di": (1, "Hm.")}
