"""Record each layer's values and gradients in the first steps, for the figure of a finding."""

import copy
import math
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from torchclinic.examination.observe.events import Forward, Model, OptimizerInfo
from torchclinic.examination.observe.listener import Listener
from torchclinic.examination.observe.non_finite_origins import Origin
from torchclinic.facts.tensors import is_dense, tensors_in
from torchclinic.facts.value_ranges import RangeRecorder, Ranges


class FirstRanges(Listener):
    """Follows the first close look at training, in a run with one model and one optimizer.

    Steps are the optimizer's, and count from 1, as they do in the findings.
    """

    only_for_figures = True

    def start(self) -> None:
        self._ranges: Ranges | None = None
        self._model: weakref.ref[nn.Module] | None = None
        self._info: OptimizerInfo | None = None
        self._hooks = ExitStack()

    def reset_look(self) -> None:
        self._recorder: RangeRecorder | None = None
        self._hooks.close()

    def of_dead_layer(self, name: str, activation: str, since: int, limit: float) -> Ranges | None:
        """Return the ranges, if the output of the layer `name` is out of an activation's reach.

        The layer has been dead since `since` steps were taken. A saturated activation has no slope
        beyond `limit`, on either side of 0.
        """
        ranges = self._by_step()
        layer = next((each for each in ranges.layers if each.name == name), None)
        if not layer or ranges.first_fault or (step := max(layer.values)) < since:
            return None
        span = layer.values[step]
        if span.high > 0 if activation == "relu" else span.size <= limit:
            return None
        state = "off" if activation == "relu" else "saturated"
        title = f"The {activation} after {name} is {state}"
        subtitle = f"At step {step + 1}, the output of {name} spans {span}."
        return replace(ranges, title=title, subtitle=subtitle, subject=name)

    def of_non_finite(self, origin: Origin) -> Ranges | None:
        """Return the ranges so far, if the value from `origin` has just spread to the output."""
        ranges = self._by_step()
        if not ranges.first_faulty_output or origin.cause == "overflow":
            return None
        step, layer = ranges.first_faulty_output
        output = ranges.layers[-1].values.get(step)
        has_spread = step == ranges.steps - 1 and output and not output.is_finite
        # An input may hold a mask of infinities, or missing values that the model fills in.
        is_same_value = math.isnan(layer.values[step].low) == origin.is_nan
        is_in_input = layer.name == "input" and not layer.kind
        if not has_spread or not is_same_value or (is_in_input and origin.cause != "data"):
            return None
        caution = "Only layers have rows, so an operation before that row may have made the value."
        return replace(copy.deepcopy(ranges), subtitle="" if is_in_input else caution)

    def _by_step(self) -> Ranges:
        # A loop that updates its weights by hand has no steps for us to count.
        has_steps = self.observer.steps or self.observer.backwards <= 1
        return self._ranges if self._ranges and has_steps else Ranges()

    def model_called(self, model: Model, part: nn.Module, inputs: Any) -> None:
        if self._recorder:
            self._recorder.is_in_model = False  # The last call may have raised an error.
        if not torch.is_grad_enabled() or not any(w.requires_grad for w in part.parameters()):
            return
        self._model = self._model or weakref.ref(model.module)
        if part is not self._model():
            self._give_up()
        elif not self._ranges and not self.observer.backwards:
            self._recorder = RangeRecorder(self._listen_for_gradient, first_step=1)
            self._ranges = self._recorder.ranges
        if self._recorder:
            self._recorder.begin(self.observer.steps, _dense(inputs))

    def layer_returned(self, layer: nn.Module, output: Any) -> None:
        model = self.observer.running
        if self._recorder and model and not any(layer.children()):
            self._recorder.layer_ran(model.name_of(layer), layer, _dense(output))

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if self._recorder and self._recorder.is_in_model:
            self._recorder.end(_dense(output))

    def before_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        self._info = self._info or info
        if info is not self._info:
            self._give_up()

    def _give_up(self) -> None:
        self._ranges, self._recorder = Ranges(), None

    def _listen_for_gradient(self, tensor: Tensor, record: Callable[[Tensor | None], None]) -> None:
        position = tensor.output_nr

        def hook(gradients: tuple[Tensor | None, ...]) -> None:
            gradient = gradients[position]
            # This runs inside the user's `backward()`, where nothing would catch an error of ours.
            with suppress(Exception):
                if self.observer.in_backward and gradient is not None and is_dense(gradient):
                    record(gradient)

        # A hook on the node leaves the user's tensor as it was, so that it can still be pickled.
        if node := tensor.grad_fn:
            self._hooks.enter_context(node.register_prehook(hook))


def _dense(value: object) -> object:
    """Leave out tensors such as a sparse adjacency matrix, which would be too costly to read."""
    tensors = list(filter(is_dense, tensors_in(value)))
    return tensors[0] if len(tensors) == 1 else tensors
