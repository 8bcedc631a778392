"""Figures for failed checks."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import nn
from torch.optim import Optimizer

from torchclinic import views

Drawing = Callable[[], Any]


def links(model: nn.Module, optimizer: Optimizer | Sequence[Optimizer]) -> Drawing:
    """The links as they are now: simulated GPUs are gone by the time that a figure is shown."""
    try:
        figure = views.optimizer_links(model, optimizer)
    except Exception:  # a figure must not change the verdict; the check will say that it failed
        return lambda: views.optimizer_links(model, optimizer)
    return lambda: figure


def two_runs(
    labels: tuple[str, str],
    shared: Sequence[float],
    expected: Sequence[float],
    found: Sequence[float],
    event: str,
    ylabel: str = "loss",
) -> Drawing:
    """Two runs that have the steps in `shared` in common, and go on separately after `event`."""
    series: dict[str, Any] = {
        labels[0]: [*shared, *expected],
        labels[1]: dict(enumerate(found, len(shared))),
    }
    return lambda: views.curves(series, ylabel=ylabel, mark=(len(shared), event), log=True)
