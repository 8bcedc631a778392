"""Marking in formgrader, by clicks and keys, in a browser that can reach no other host."""

import base64
import shutil

import pytest
from nbgrader.api import Gradebook
from playwright.sync_api import expect

from helpers import (
    RIGHT,
    ROOT,
    WRONG,
    as_bytes,
    cell_of,
    clinic,
    configure,
    exported,
    insert,
    student_notebook,
    submit,
)
from lms_helpers import feedback, take_in

WRITTEN = """It *floors*, so $x<y$ can fail: $$\\lfloor 3/2 \\rfloor = 1$$

![My sketch](attachment:image.png)

<script>window.ran = true</script> <img src=x onerror="window.ran = true">"""


@pytest.fixture(scope="module")
def course(released_course, tmp_path_factory):
    course = shutil.copytree(released_course, tmp_path_factory.mktemp("marking") / "course")
    configure(
        course,
        "c.LateSubmissionPlugin.penalty_method = 'zero'",
        "c.Exchange.timezone = 'Asia/Tokyo'",
    )
    writer, meddler = (student_notebook(course, **RIGHT, explain=WRITTEN) for _ in range(2))
    sketch = base64.b64encode((ROOT / "docs/images/diagnosis.png").read_bytes()).decode()
    cell_of(writer, "explain").attachments = {"image.png": {"image/png": sketch}}
    insert(meddler, None, "from torchclinic.checks import guard")
    submit(course, "writer", {"tiny.ipynb": writer, "timestamp.txt": b"2030-01-02 09:00:00 JST"})
    submit(course, "meddler", meddler)
    submit(course, "broken", b"{")
    clinic("grade", cwd=course, status=1)
    return course


@pytest.fixture(scope="module")
def page(course, serve):
    with serve(["jupyterlab", "--ip=127.0.0.1"], course) as page:
        yield page


def row_of(page, student):
    page.goto("/formgrader/manage_submissions/tiny")
    return page.locator("tr", has=page.locator(f"td.student-id:text-is('{student}')"))


def open_work(page, student):
    row_of(page, student).locator(".student-name a").click()
    page.get_by_role("link", name="tiny").last.click()
    page.wait_for_function(
        "window.formgrader?.loaded && formgrader.grades.loaded && formgrader.comments.loaded"
    )


def enter(page, field, text):
    with page.expect_response(lambda response: response.request.method == "PUT"):
        page.locator(field).fill(text)
        page.keyboard.press("Escape")


def test_the_list_gives_each_status_and_its_reason(page, photograph):
    expect(row_of(page, "writer").locator(".status")).to_have_text("needs manual grading")
    expect(row_of(page, "writer").locator(".timestamp")).to_have_text("2030-01-02 00:00:00 UTC")
    broken = row_of(page, "broken")
    expect(broken.locator(".label")).to_have_text("unreadable")
    expect(broken).to_contain_text("is cut short")
    photograph(page, "formgrader-list")
    broken.locator("td.autograde a").click()
    expect(page.locator(".modal")).to_contain_text("is cut short")
    expect(page.locator(".modal")).not_to_contain_text("Traceback")


def test_a_button_closes_a_review_for_good_and_a_flag_is_the_markers_own(course, page, photograph):
    expect(row_of(page, "meddler").locator(".label")).to_have_text("review")
    open_work(page, "meddler")
    status = page.locator("#clinic-status")
    expect(status).to_contain_text("reaches into the grader")
    photograph(page, "formgrader-review")
    page.get_by_role("button", name="Close the review").click()
    expect(status).to_contain_text("Its review is closed")

    row_of(page, "meddler").locator("td.autograde a").click()
    expect(page.locator(".modal")).to_contain_text("Successfully autograded")
    open_work(page, "meddler")
    page.keyboard.press("Control+Shift+F")
    expect(page.locator("#statusmessage")).to_have_text("Submission flagged")
    row = exported(course)["meddler"]
    assert row["status"] == "graded" and "Flagged in formgrader" in row["notes"]


def test_a_written_answer_is_rendered_and_marked_with_no_network(course, page, photograph):
    def assert_rendered(answer):
        expect(answer.locator("em")).to_have_text("floors")
        expect(answer.locator("math").first).to_have_text("x<y")
        assert answer.get_by_alt_text("My sketch").evaluate("image => image.naturalWidth") > 100
        assert page.evaluate("window.ran") is None

    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        gradebook.update_or_create_assignment("tiny", duedate="2030-01-01 00:00:00 UTC")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    open_work(page, "writer")
    assert all(url.startswith(("http://127.0.0.1", "data:")) for url in asked)
    assert_rendered(page.locator(".nbgrader_cell", has=page.locator("#explain")))
    expect(page.locator(".clinic-rubric")).to_contain_text("One point for saying so")
    enter(page, "#explain", "1.5")
    enter(page, "#explain-comment", "Now name **the cure**: $x/2$.")
    photograph(page, "formgrader-written", full_page=True)
    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        assert (
            gradebook.find_submission_notebook("tiny", "tiny", "writer").late_submission_penalty
            == 8.5
        )

    row_of(page, "writer").locator("td.generate-feedback a").click()
    expect(page.locator(".modal")).to_contain_text("Successfully generated feedback")
    page.goto((course / "feedback/writer/tiny/tiny.html").as_uri())
    assert_rendered(page.locator(".prose.answer"))
    expect(page.locator(".comment strong")).to_have_text("the cure")
    assert "One point for" not in page.content()
    photograph(page, "feedback-written", full_page=True)


def test_a_group_is_marked_once_and_its_feedback_opens_as_a_notebook(course, page, photograph):
    work = as_bytes(student_notebook(course, halve=WRONG, explain="We agree."))
    take_in(course, {"reds_1_9_tiny.ipynb": work}, "id,group\none,Reds\ntwo,Reds\n")
    clinic("grade", cwd=course, status=1)
    open_work(page, "one")
    enter(page, "#explain", "2")
    enter(page, "#explain-comment", "Well argued.")
    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        assert gradebook.find_grade("explain", "tiny", "tiny", "two").manual_score == 2
        assert gradebook.find_comment("explain", "tiny", "tiny", "two").comment == "Well argued."
    (course / "back.ipynb").write_bytes(feedback(course)["reds_1_9_feedback.ipynb"])
    page.goto("/lab/tree/back.ipynb")
    expect(page.locator(".jp-OutputArea")).to_contain_text("Well argued.")
    photograph(page, "feedback-notebook")


def test_work_that_has_lost_its_mark_says_why_on_its_page(course, page):
    submit(course, "second", student_notebook(course))
    clinic("grade", cwd=course, status=1)
    open_work(page, "second")
    submit(course, "second", b"%PDF-1.7")
    page.reload()
    expect(page.locator("#clinic-status")).to_contain_text("The work or the tests have changed")
    clinic("grade", cwd=course, status=1)
    page.reload()
    expect(page.locator("#clinic-status")).to_contain_text("a PDF, not a notebook")
