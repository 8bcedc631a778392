"""The rule for `optimizer-rebuilt`."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim import Optimizer

from torchclinic import torch_internals
from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import OptimizerInfo
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.tensors import is_dense
from torchclinic.words import count, listed

MOST_LINES = 16
MOST_PASSES_IN_A_STEP = 2  # A step that runs more, as a step of LBFGS does, is a whole search.


@dataclass
class _Succession:
    """The optimizers that one line has made for one set of weights."""

    latest: OptimizerInfo
    weight: Tensor
    writes: int = 0  # how often `weight` had been changed in place, after the latest step
    values: Tensor | None = None  # its first few, since a write through `.data` is not counted
    state_names: tuple[str, ...] = ()
    rebuilt: int = 0  # how many optimizers have followed the first
    steps: int = 0  # of all the optimizers together

    @property
    def was_reset(self) -> bool:
        """Whether anything has changed the weights since the latest step."""
        if self.writes != torch_internals.writes_to(self.weight):
            return True
        now = _first_values(self.weight)
        if now is None or self.values is None:
            return False
        return not torch.equal(now, self.values.to(now))


class OptimizerRebuilt(Rule):
    """The optimizer is made again during training, and loses its state.

    There is no error, but the loss falls more slowly, or jumps each time that the optimizer is
    made. It is a bug when that happens at every step. Otherwise it is a doubt, because a new phase
    of training may be meant to start afresh. We do not report plain SGD, which has no state, or a
    new optimizer for weights that have been reset, or a new LBFGS for each of its searches.
    """

    kind = "optimizer-rebuilt"
    family = Family.LOOP
    lesson = "01"
    needs = ("loop",)
    between_looks = True

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        return other.kind == "scheduler-stalled"

    def start(self) -> None:
        self.lines: dict[Hashable, _Succession] = {}
        self._backwards_before_step = 0

    def before_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        self._backwards_before_step = self.observer.backwards
        if info.steps or not info.built or not info.tensors:
            return
        weight = info.tensors[-1]
        key = info.built, tuple(map(id, info.tensors))
        line = self.lines.get(key)
        # Weights that were reset or loaded in between start afresh on purpose.
        if not line or not line.state_names or line.was_reset or any(optimizer.state.values()):
            self.lines[key] = _Succession(info, weight)
            if len(self.lines) > MOST_LINES:
                del self.lines[next(iter(self.lines))]
            return
        if info.made_at_step > line.latest.made_at_step:
            line.latest, line.rebuilt = info, line.rebuilt + 1
            self._report(line)

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        for line in self.lines.values():
            if line.latest is info:
                line.writes, line.steps = torch_internals.writes_to(line.weight), line.steps + 1
                line.values = _first_values(line.weight)
                if self.observer.backwards - self._backwards_before_step > MOST_PASSES_IN_A_STEP:
                    line.state_names = ()
                elif info.steps == 1:
                    state: dict[str, object] = next(filter(None, optimizer.state.values()), {})
                    names = (name for name, value in state.items() if value is not None)
                    line.state_names = tuple(name for name in names if name != "step")

    def _report(self, line: _Succession) -> None:
        each = round(line.steps / line.rebuilt)
        self.report(
            self.finding(
                line.rebuilt >= 3 and line.steps == line.rebuilt,
                line.latest.name,
                line.latest.place,
                saw=f"This line makes a new {line.latest.kind} for the same weights after "
                f"{'every step' if each == 1 else count(each, 'step')}.",
                why="The old optimizer's memory of the gradients is lost "
                f"({listed(line.state_names)}), and any scheduler stays with the old optimizer.",
                fix="Make the optimizer once, before the loop. To change the learning rate, use a "
                'scheduler, or set `group["lr"]` for each of its `param_groups`.',
            )
        )


def _first_values(weight: Tensor) -> Tensor | None:
    """Copy a few values on their own device, which does not make a GPU wait."""
    if not is_dense(weight) or not weight.numel():
        return None
    # `flatten()` would copy the whole of a weight that is not contiguous.
    row = weight.detach()[(0,) * (weight.ndim - 1)]
    return (row[:8] if row.ndim else row).clone()
