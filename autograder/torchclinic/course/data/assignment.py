"""An assignment, as grading and the records know it."""

from dataclasses import dataclass

from torchclinic.course.data.limits import Limits
from torchclinic.course.data.template import Role, Template, points_of
from torchclinic.course.files import Files

# In a lesson with variants, this file says how they were dealt.
DEALT = "support/dealt.txt"
IN_SECRET, OPENLY = b"in secret\n", b"openly\n"


@dataclass(frozen=True)
class Assignment:
    """All that grading needs of a lesson. It holds the hidden tests, and no solution."""

    name: str
    templates: list[Template]
    files: Files
    limits: Limits = Limits()
    students_may_replace: frozenset[str] = frozenset()  # nbgrader's `exclude_overwriting`
    digest: str = ""  # changes with whatever could change a mark, and not with the prose

    @property
    def title(self) -> str:
        """A lesson's first heading, or else the assignment's name."""
        cells = self.templates[0].cells if len(self.templates) == 1 else []
        firsts = (cell.source.partition("\n")[0] for cell in cells if cell.cell_type == "markdown")
        return next((line[2:].strip() for line in firsts if line.startswith("# ")), self.name)

    @property
    def max_score(self) -> float:
        """The autograded points."""
        tests = (t.cells[index] for t in self.templates for index in t.having(Role.TEST))
        return sum(points_of(cell) or 0 for cell in tests)
