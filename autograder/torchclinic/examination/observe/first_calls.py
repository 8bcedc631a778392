"""Record the first calls of a training loop, for the figure of a finding on the loop's order."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from torchclinic.examination.observe.events import (
    Backward,
    Forward,
    FunctionCall,
    Model,
    OptimizerInfo,
)
from torchclinic.examination.observe.listener import Listener, after, before
from torchclinic.examination.observe.schedulers import STEPPING
from torchclinic.facts import loop_timeline
from torchclinic.facts.loop_faults import find_faults
from torchclinic.facts.loop_timeline import FaultKind, Timeline, TimelineRecorder
from torchclinic.facts.places import Place, here
from torchclinic.facts.tensors import is_dense

MOST_COPIED_VALUES = 1_000_000  # To say how far the weights moved, the recorder must copy them.
_WITH_A_ROW = (
    "torch.optim:Optimizer.zero_grad",
    "torch.nn:Module.zero_grad",
    "clip_by_norm",
    "torch.nn.utils:clip_grad_value_",
    *(f"torch.amp:GradScaler.{method}" for method in ("unscale_", "step", "update")),
    *STEPPING,
)


class FirstCalls(Listener):
    """Follows the first model that is trained, if one optimizer steps that model and no other."""

    only_for_figures = True

    def start(self) -> None:
        self._timeline = Timeline()
        self._info: OptimizerInfo | None = None
        self._lines: set[Place | None] = set()  # the user's lines that made the recorded calls

    def reset_look(self) -> None:
        self._recorder: TimelineRecorder | None = None
        self._optimizers: dict[OptimizerInfo, Optimizer] = {}

    def evidence(
        self, kind: FaultKind | None, place: Place | None, info: OptimizerInfo | None = None
    ) -> Callable[[], Timeline | None]:
        """Return a finding's evidence, which is read at the end, when more calls have their rows.

        There is none unless the rows include a call from `place`, and show a fault of this kind.
        A `kind` of None stands for a loop that takes no step, where no single row is at fault.
        """

        def timeline() -> Timeline | None:
            calls = self._timeline.calls
            if place not in self._lines or info not in (None, self._info):
                return None
            if kind:
                rows = [row for row, fault in find_faults(calls).items() if fault.kind == kind]
                if not rows:
                    return None
                # Two faults show the pattern, so end with the step that follows the second.
                steps = (row for row in range(rows[:2][-1], len(calls)) if calls[row].stepped)
                calls = calls[: next(steps, len(calls)) + 1]
            return Timeline(calls[:], later_calls=None, marks=(kind,) if kind else ())

        return timeline

    def optimizer_met(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        self._optimizers[info] = optimizer

    def model_called(self, model: Model, part: nn.Module, inputs: Any) -> None:
        may_begin = not self._recorder and not self.observer.backwards
        if may_begin and part is model.module and torch.is_grad_enabled():
            self._begin(part)
        if self._recorder:
            self._recorder.before_forward(part)

    def _begin(self, model: nn.Module) -> None:
        weights = set(map(id, model.parameters()))
        tensors = [*model.parameters(), *model.buffers()]
        own = [
            info
            for info in self._optimizers
            if all(id(w) in weights for group in info.param_groups for w in group["params"])
        ]
        if own and all(is_dense(tensor) and not tensor.is_complex() for tensor in tensors):
            # An optimizer from an earlier run of the cell may still be in memory, without a name.
            self._info = max(own, key=lambda info: (bool(info.built), bool(info.name)))
            is_small = sum(tensor.numel() for tensor in tensors) <= MOST_COPIED_VALUES
            self._recorder = TimelineRecorder(model, self._optimizers[self._info], is_small)
            self._timeline = self._recorder.timeline

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if recorder := self._recorder:
            recorder.after_forward(part)

    def before_backward(self, backward: Backward) -> None:
        if self._recorder:
            self._recorder.before()

    def after_backward(self, backward: Backward) -> None:
        if recorder := self._recorder_for_row():
            recorder.after(loop_timeline.BACKWARD)

    def before_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        if self._recorder and info is not self._info:
            # The rows cannot say which optimizer a backward pass was meant for.
            self.start()
            self._recorder = None
        elif self._recorder:
            self._recorder.before()

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        if recorder := self._recorder_for_row():
            recorder.after_step()

    @after("torch.amp:GradScaler.scale")
    def loss_scaled(self, call: FunctionCall) -> None:
        if self._recorder:
            self._recorder.note_scaling(call.args[0])

    @before(*_WITH_A_ROW)
    def calling(self, call: FunctionCall) -> None:
        if self._recorder and _name_of_row(call, self._recorder):
            self._recorder.enter()

    @after(*_WITH_A_ROW)
    def called(self, call: FunctionCall) -> None:
        if (recorder := self._recorder) and (name := _name_of_row(call, recorder)):
            self._recorder_for_row()
            recorder.leave(None if call.failed else name)

    def _recorder_for_row(self) -> TimelineRecorder | None:
        """Return the recorder, and note the user's line if the timeline has room for its call."""
        if self._recorder and len(self._timeline.calls) < loop_timeline.MOST_CALLS:
            self._lines.add(here())
        return self._recorder


def _name_of_row(call: FunctionCall, recorder: TimelineRecorder) -> str | None:
    if "clip" in call.name:
        return loop_timeline.CLIP_VALUE if "value" in call.name else loop_timeline.CLIP_NORM
    owner = call.args[0]
    if isinstance(owner, GradScaler):
        return f"scaler.{call.name}()"
    if isinstance(owner, nn.Module):
        return recorder.name_of_clearing(owner)
    if isinstance(owner, Optimizer):
        return loop_timeline.CLEAR if owner is recorder.optimizer else None
    return recorder.name_of_scheduling(owner)
