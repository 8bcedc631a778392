"""What an LMS's module says of a gradebook that the LMS exported."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torchclinic.course.sheets import Cells, Dialect


@dataclass(frozen=True)
class Column:
    place: int
    heading: str
    title: str  # the name in the heading
    maximum: float | None = None


@dataclass(frozen=True)
class Gradebook:
    """The upload holds the columns `before`, one column of marks, and those `after`."""

    system: str
    columns: list[Column]
    before: list[int]
    after: list[int] = field(default_factory=list)
    headings: dict[int, str] = field(
        default_factory=dict
    )  # where the upload's are not the export's
    preamble: list[Cells] = field(default_factory=list)  # rows under the header that must stay
    dialect: Callable[[Dialect], Dialect] = lambda exported: exported
    is_locked: Callable[[Cells], bool] = lambda row: False
