"""What Gradescope tells an autograder, and the `results.json` that it wants back."""

from typing import Any

from torchclinic.checks import text
from torchclinic.course.data.assignment import Assignment
from torchclinic.course.data.results import Graded, Mark, Status
from torchclinic.course.data.template import Role, grade_id, hidden_part, points_of

_REVIEW = (
    "Something in this submission needs a look from the course's staff, who may change its mark."
)


def names_in(metadata: dict[str, Any]) -> tuple[str, ...]:
    """Whatever one of the submitters may take for their id."""
    users = metadata.get("users") or []
    emails = [str(user["email"]) for user in users if user.get("email")]
    ids = [str(user["sid"]) for user in users if user.get("sid")]
    return (*emails, *(email.partition("@")[0] for email in emails), *ids)


def results(assignment: Assignment, graded: Graded) -> dict[str, Any]:
    """For work that was marked or is unreadable. A failure of ours must leave no results."""
    top = {"output_format": "text", "extra_data": {"status": graded.status}}
    if graded.status is Status.UNREADABLE:
        return top | {"score": 0, "output": "\n".join([*graded.notes, "Please submit it again."])}
    cells = [
        (t.name, t.cells[i], t.roles[i]) for t in assignment.templates for i in range(len(t.cells))
    ]
    hidden = {(name, grade_id(cell)) for name, cell, _ in cells if hidden_part(cell.source)}
    tests = [_test(mark, (mark.notebook, mark.cell) in hidden) for mark in graded.marks]
    by_hand = sum(points_of(cell) or 0 for _, cell, role in cells if role is not Role.TEST)
    said = ["The results of the hidden tests are shown after the due date."] * bool(hidden)
    said += [f"Another {by_hand:g} points are marked by hand."] * bool(by_hand)
    if graded.status is Status.REVIEW:
        # Only staff see a hidden test, and the student sees no total while there is one.
        reasons = "\n".join(graded.notes)
        review = {"name": "Needs review", "status": "failed", "output": reasons, "tags": ["review"]}
        tests.insert(0, review | {"visibility": "hidden"})
        said.append(_REVIEW)
    return top | {"score": graded.score, "output": "\n".join(said), "tests": tests}


def _test(mark: Mark, is_hidden: bool) -> dict[str, Any]:
    return {
        "name": f"{mark.result.title or mark.exercise} ({mark.cell})",
        "score": mark.score,
        "max_score": mark.max_score,
        "status": "passed" if mark.passed else "failed",
        "output": text.result(mark.result),
        "visibility": "after_due_date" if is_hidden else "visible",
    }
