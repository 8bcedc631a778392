"""A finding, and the collection that an examination fills with findings as it goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from torchclinic.errors import ClinicError
from torchclinic.words import shorten

Level = Literal["bug", "doubt"]
MOST_OF_A_KIND, MOST_SKIPPED = 8, 30


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, or may be.

    The level is "bug" when the evidence settles it, and "doubt" when the user may have meant it.
    """

    kind: str
    level: Level
    where: str  # the subject and the user's line, in words
    saw: str
    why: str
    fix: str
    lesson: str | None
    file: str | None
    line: int | None
    code: str  # the text of that line
    subject: str = ""  # the layer, variable or key that the finding is about
    explains_error: bool = False  # whether it is the cause of the error that ended the run
    # Facts that `views.drawing.finding_figure` can draw, or a function that returns them when the
    # report is made.
    evidence: object = field(default=None, repr=False, compare=False)
    # A test that is asked at the end of the run, for a finding that later events may disprove.
    still_holds: Callable[[], bool] | None = field(default=None, repr=False, compare=False)


class Findings:
    """What an examination has found so far, and what it could not look at."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], Finding] = {}
        self.skipped: list[str] = []
        # The entries of `skipped` that stop us from calling the run clean.
        self.obstacles: list[str] = []
        # These get a copy of everything that is added. Each belongs to a nested `watch` block.
        self.subscribers: list[Findings] = []

    def add(self, finding: Finding) -> None:
        """Add a finding, unless it is known already. A bug replaces a doubt in the same place."""
        key = finding.kind, finding.where
        if known := self._found.get(key):
            if known.level == "bug" and finding.level == "doubt":
                explains_error = known.explains_error or finding.explains_error
                self._found[key] = replace(known, explains_error=explains_error)
            elif known.level != finding.level or finding.explains_error:
                self._found[key] = finding
        elif sum(kind == finding.kind for kind, _ in self._found) < MOST_OF_A_KIND:
            self._found[key] = finding
        for subscriber in self.subscribers:
            subscriber.add(finding)

    def __iter__(self) -> Iterator[Finding]:
        for finding in list(self._found.values()):
            if finding.still_holds is None or finding.still_holds():
                evidence = finding.evidence
                yield replace(finding, evidence=evidence()) if callable(evidence) else finding

    def skip(self, reason: str, *, is_obstacle: bool = False) -> None:
        """Record something that was not examined. An obstacle makes the verdict inconclusive."""
        if reason not in self.skipped and (is_obstacle or len(self.skipped) < MOST_SKIPPED):
            self.skipped.append(reason)
            if is_obstacle:
                self.obstacles.append(reason)
        for subscriber in self.subscribers:
            subscriber.skip(reason, is_obstacle=is_obstacle)

    def record_failure(self, subject: str, error: Exception) -> None:
        """Record that our own code failed while it was examining `subject`."""
        cause = shorten(" ".join(str(error).split()), 300)
        if not isinstance(error, ClinicError):
            cause = f"our check met {type(error).__name__}: {cause}"
        self.skip(f"{subject}: {cause}", is_obstacle=True)

    @contextmanager
    def catching_failures(self, subject: str) -> Iterator[None]:
        """Record an error of ours in the block, so that it never reaches the user's program."""
        try:
            yield
        except Exception as error:
            self.record_failure(subject, error)
