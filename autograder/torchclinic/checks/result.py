"""The one result type: what a check found, as plain data."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

# The output type that carries a result from the kernel to the grader, and on to the feedback.
RECEIPT = "application/vnd.torchclinic.result.v1+json"


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    NOT_ATTEMPTED = "not_attempted"
    UNJUDGED = "unjudged"  # the check could not tell; a person should look
    ERROR = "error"  # this machine or our code is at fault


@dataclass(frozen=True)
class Result:
    """Text fields may hold `code` and **bold**; renderers treat all else as text."""

    outcome: Outcome
    title: str = ""
    passed: tuple[str, ...] = ()  # labels of the steps that passed
    label: str = ""  # the step that did not
    diagnosis: str = ""  # the mistake's short, stable name
    saw: str = ""
    why: str = ""
    trace: str = ""  # the student's own lines and the exception
    printed: str = ""
    figure: str = ""  # a PNG, in base64
    figure_text: str = ""
    hints: tuple[str, ...] = ()  # for the notebook alone: no receipt carries them
    student: str = ""  # whose variant was judged, as they typed their id
    topic: str = ""  # what the test asked about in that variant

    @property
    def sentence(self) -> str:
        """The failure in one line, as `clinic score` gives it."""
        exception = self.trace.splitlines()[-1:]
        parts = [f"Expected: {self.label}." if self.label else "", self.saw, self.why, *exception]
        return " ".join(part for part in parts if part)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "hints"}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Read what `to_json` wrote. It may come from a student's kernel, so types are forced."""
        texts: dict[str, Any] = {k: str(data[k]) for k in cls.__dataclass_fields__ if k in data}
        passed = tuple(str(label) for label in data.get("passed", ()))
        others: dict[str, Any] = {
            "outcome": Outcome(data["outcome"]),
            "passed": passed,
            "hints": (),
        }
        return cls(**(texts | others))


class CheckFailed(AssertionError):
    """Raised once a failed result is on show, so that nbgrader and nbval see the cell fail."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.sentence)
        self.result = result

    def _render_traceback_(self) -> list[str]:
        # Validate shows only this line, so it names the step. It shows none of our frames.
        return [f"Not passed yet: {self.result.label or self.result.title}".replace("`", "")]
