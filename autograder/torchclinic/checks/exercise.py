"""An exercise: the names that its answer defines, its hints, and its visible steps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])


@dataclass(frozen=True)
class Step:
    """A function of the student's objects that returns if they are right, and raises if not."""

    label: str
    run: Callable[..., object]


@dataclass(frozen=True, slots=True)
class Exercise:
    """Every step is called with the objects that `names` name in the notebook, in that order."""

    id: str
    title: str
    names: tuple[str, ...]
    hints: tuple[str, ...] = ()
    varies: bool = False  # each student has another starter, which only the steps can know
    core_steps: list[Step] = field(default_factory=list, init=False, repr=False)
    visible_steps: list[Step] = field(default_factory=list, init=False, repr=False)

    def core(self, label: str) -> Callable[[F], F]:
        """Add a step that every test cell runs first, so that the starter earns nothing."""
        return _adding(self.core_steps, label)

    def visible(self, label: str) -> Callable[[F], F]:
        """Add a step to the visible check."""
        return _adding(self.visible_steps, label)


def _adding(steps: list[Step], label: str) -> Callable[[F], F]:
    def add(function: F) -> F:
        steps.append(Step(label, function))
        return function

    return add
