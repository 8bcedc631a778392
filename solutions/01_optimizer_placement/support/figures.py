"""Figures for failed checks."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from torchclinic import gpus, views

Drawing = Callable[[], Any]


def links(model: nn.Module, optimizer: Optimizer | Sequence[Optimizer]) -> Drawing:
    """Drawn with the GPUs that there are now: they are gone by the time that a figure is shown."""
    count = torch.cuda.device_count()

    def draw() -> Any:
        with gpus(count, quiet=True):
            return views.optimizer_links(model, optimizer)

    return draw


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
