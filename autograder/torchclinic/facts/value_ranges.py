"""Record the range of each layer's output, and the size of its gradient, at every step of a run."""

import math
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from torchclinic.errors import InputError
from torchclinic.facts.tensors import has_values, kind_of, require_module, tensors_in
from torchclinic.words import count


class Span(NamedTuple):
    """The lowest and highest number in a tensor. Both are NaN if the tensor holds a NaN."""

    low: float
    high: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def size(self) -> float:
        return max(abs(self.low), abs(self.high))

    def __str__(self) -> str:
        if not self.is_finite:
            return "NaN" if math.isnan(self.low) else "infinite"
        ends = dict.fromkeys(number_text(end) for end in self)
        return " to ".join(ends)


@dataclass
class Layer:
    """One layer's outputs, and the gradients of those outputs, by step. Steps count from 0."""

    name: str
    kind: str = ""
    values: dict[int, Span] = field(default_factory=dict)
    gradients: dict[int, Span] = field(default_factory=dict)


@dataclass
class Ranges:
    """`layers` starts with the model's input and ends with its output, if those are floats."""

    layers: list[Layer] = field(default_factory=list)
    steps: int = 0
    first_fault: str = ""  # A sentence on the first NaN or infinity, if there was one.
    # The step and the layer of that first fault, unless it was in a gradient.
    first_faulty_output: tuple[int, Layer] | None = None
    first_step: int = 0  # the number that the figure gives to step 0
    # A finding may give the figure its words, and name the layer that it is about.
    title: str = ""
    subtitle: str = ""
    subject: str = ""


def number_text(value: float) -> str:
    text = f"{value:.0f}" if 10 <= abs(value) < 10_000 else f"{value + 0.0:.2g}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "−")


def record_ranges(model: nn.Module, run: Callable[[], object]) -> Ranges:
    """Call `run`, and count each call of `model` that it makes as one step."""
    require_module(model)
    if not callable(run) or isinstance(run, nn.Module):
        raise InputError(
            f"run must be a function that trains the model, not {kind_of(run)}. "
            "Write lambda: train(model)."
        )
    with ExitStack() as hooks:
        recorder = RangeRecorder(lambda out, record: hooks.enter_context(out.register_hook(record)))
        ranges = recorder.ranges

        def begin(_: nn.Module, args: Any, kwargs: Any) -> None:
            recorder.begin(ranges.steps, [args, kwargs])

        def layer_ran(name: str, layer: nn.Module, _: Any, output: Any) -> None:
            recorder.layer_ran(name, layer, output)

        def end(_: nn.Module, args: Any, output: Any) -> None:
            recorder.end(output)

        hooks.enter_context(model.register_forward_pre_hook(begin, with_kwargs=True))
        for name, module in model.named_modules():
            if name and not any(module.children()):
                hooks.enter_context(module.register_forward_hook(partial(layer_ran, name)))
        hooks.enter_context(model.register_forward_hook(end, always_call=True))
        run()
    if not ranges.steps:
        raise InputError("run never called the model. It must call model(x) on this very model.")
    if not ranges.layers:
        raise InputError("The model neither took nor returned a tensor of floats.")
    return ranges


class RangeRecorder:
    """Keeps the record. Whatever hooks into torch tells the recorder of each call and layer.

    `listen(tensor, record)` must see to it that `record` is called with the tensor's gradient.
    """

    def __init__(
        self,
        listen: Callable[[Tensor, Callable[[Tensor | None], None]], object],
        first_step: int = 0,
    ) -> None:
        self.ranges, self._listen = Ranges(first_step=first_step), listen
        self.is_in_model = False
        self._layers: dict[tuple[str, str], Layer] = {}
        # The output of the layer that ran last.
        self._latest: tuple[weakref.ref[Tensor], Span] | None = None

    def begin(self, step: int, inputs: Any) -> None:
        """Begin a call of the model. Several calls may belong to one step."""
        self.ranges.steps = step + 1
        self.is_in_model = True
        self._note("input", "", inputs)

    def layer_ran(self, name: str, layer: nn.Module, output: Any) -> None:
        if self.is_in_model:
            self._note(name, type(layer).__name__, output)

    def end(self, output: Any) -> None:
        # The output needs a row only if `forward` did something after its last layer.
        latest = self._latest
        is_latest = latest and output is not None and output is latest[0]()
        if not (latest and is_latest and repr(_span(output)) == repr(latest[1])):
            self._note("output", "", output)
        self.is_in_model, self._latest = False, None
        self.ranges.layers.sort(key=lambda layer: layer.name == "output" and not layer.kind)

    def _note(self, name: str, kind: str, output: Any) -> None:
        step = self.ranges.steps - 1
        label = f"layer {name} ({kind})" if kind else f"the model's {name}"
        for tensor in tensors_in(output):
            if not (tensor.is_floating_point() and has_values(tensor) and tensor.numel()):
                continue
            if not (layer := self._layers.get((name, kind))):
                layer = self._layers[name, kind] = Layer(name, kind)
                self.ranges.layers.append(layer)
            was_sound = not self.ranges.first_fault
            place = f"the output of {label}" if kind else label
            span = self._widen(layer.values, step, place, tensor)
            if was_sound and self.ranges.first_fault:
                self.ranges.first_faulty_output = step, layer
            self._latest = (weakref.ref(tensor), span) if kind else None
            # A leaf lives on from step to step, so its hooks would also see later gradients.
            if tensor.grad_fn is not None:
                self._listen(tensor, partial(self._gradient_came, layer, step, label))

    def _gradient_came(self, layer: Layer, step: int, label: str, gradient: Tensor | None) -> None:
        if gradient is not None:
            self._widen(layer.gradients, step, f"the gradient that reaches {label}", gradient)

    def _widen(self, spans: dict[int, Span], step: int, place: str, tensor: Tensor) -> Span:
        """Add a tensor to its step's span. A layer may run twice, or return several tensors."""
        new = _span(tensor)
        old = spans.get(step, new)
        if old.is_finite:
            both = Span(min(old.low, new.low), max(old.high, new.high))
            spans[step] = both if new.is_finite else new
        else:
            spans[step] = old
        if not new.is_finite and not self.ranges.first_fault:
            what = "a NaN" if math.isnan(new.low) else "an infinity"
            number = step + self.ranges.first_step
            self.ranges.first_fault = f"The model first meets {what} at step {number}, in {place}"
        return new


def _span(tensor: Tensor) -> Span:
    low, high = tensor.detach().to_dense().aminmax()
    return Span(low.item(), high.item())


def finding(ranges: Ranges) -> str:
    """State in one sentence the most telling thing that was recorded."""
    if ranges.first_fault:
        return ranges.first_fault
    graded = [layer for layer in ranges.layers if layer.gradients]
    starved = [layer for layer in graded if not any(s.size for s in layer.gradients.values())]
    if starved:
        return f"The gradient is 0 at every step in {len(starved)} of {count(len(graded), 'layer')}"
    last = ranges.layers[-1]
    spans = list(last.values.values())
    subject = f"The output of layer {last.name} ({last.kind})"
    subject = subject if last.kind else f"The model's {last.name}"
    if all(span.low >= 0 and span.high <= 1 for span in spans):
        return f"{subject} never leaves the range 0 to 1"
    if len(spans) == 1:
        return f"{subject} spans {spans[0]}"
    return f"{subject} spans {spans[0]} at first, and {spans[-1]} in the end"
