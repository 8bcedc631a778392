"""Run a training loop, and record its gradients, weights, mode and learning rate at each call."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from torchclinic import torch_internals
from torchclinic.devices import patching
from torchclinic.errors import InputError
from torchclinic.facts.tensors import magnitude

MOST_CALLS = 24  # More rows than this do not fit on a screen.
EARLIER = 0  # The number that stands for the backward passes before the recording began.
BACKWARD, SCALER_STEP, UNSCALE = "loss.backward()", "scaler.step()", "scaler.unscale_()"
FORWARD, STEP, BY_HAND = "model(x)", "optimizer.step()", "(.grad set by hand)"
CLEAR, CLIP_NORM, CLIP_VALUE = "optimizer.zero_grad()", "clip_grad_norm_()", "clip_grad_value_()"
_MOST_IN_FLOAT64 = 1_000_000  # The norm of a larger tensor is taken without such a copy of it.

FaultKind = Literal["reused", "cleared", "empty step", "idle clipping", "scaled clipping"]


class Call(NamedTuple):
    """One call of the loop, and the state just after that call."""

    name: str
    passes: tuple[int, ...]  # the backward passes whose sum is in `.grad`, counted from 1
    used: frozenset[int]  # the passes that an earlier step has used
    lost: tuple[int, ...]  # the passes that this call cleared before any step had used them
    gradient_norm: float
    is_scaled: bool  # whether a GradScaler's factor is in the gradient
    stepped: bool
    moved: float | None  # the norm of the weights' change since the previous call, if measured
    buffers_changed: bool
    mode: str  # "train", "eval" or "mixed"
    records_graph: bool
    rates: tuple[float, ...]  # one learning rate for each of the optimizer's groups


@dataclass
class Timeline:
    calls: list[Call] = field(default_factory=list)
    later_calls: int | None = 0  # how many calls came after these, if they were counted
    marks: tuple[FaultKind, ...] = get_args(FaultKind)  # the faults that the figure points out


def record_loop(
    model: nn.Module, optimizer: Optimizer | None, run: Callable[[], object]
) -> Timeline:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be an nn.Module, and not a {type(model).__name__}.")
    if not isinstance(optimizer, Optimizer | None):
        kind = type(optimizer).__name__
        raise InputError(f"The optimizer must be a torch optimizer or None, and not a {kind}.")
    if not callable(run):
        raise InputError("Pass a function that runs the loop, such as `lambda: train(model)`.")
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError("The model has lazy layers with no weights yet. Run it on a batch first.")
    recorder = TimelineRecorder(model, optimizer)
    with ExitStack() as hooks, patching.applied(list(_patches(recorder))):
        # The hooks are global, because the loop may copy or save the model, with its own hooks.
        hooks.enter_context(register_module_forward_pre_hook(recorder.before_forward))
        hooks.enter_context(register_module_forward_hook(recorder.after_forward))
        if optimizer is not None:
            hooks.enter_context(optimizer.register_step_pre_hook(lambda *_: recorder.before()))
            hooks.enter_context(optimizer.register_step_post_hook(recorder.after_step))
        run()
    return recorder.timeline


class TimelineRecorder:
    """Keeps the record. Whatever hooks into torch tells the recorder of each call."""

    def __init__(
        self, model: nn.Module, optimizer: Optimizer | None, copies_weights: bool = True
    ) -> None:
        self.timeline = Timeline()
        self._model, self.optimizer, self._copies_weights = model, optimizer, copies_weights
        self._names = {module: name for name, module in model.named_modules(prefix="model")}
        self._weights, self._buffers = self._state()
        self._last_norm = self._gradient_norm()
        self._passes = [EARLIER] if self._last_norm else []
        self._used, self._backward_count = {EARLIER}, 0
        self._is_scaled = self._scales_next_pass = self._stepped = False
        self._depth = 0  # Calls that torch makes inside another call get no row.

    def name_of_switch(self, module: nn.Module, mode: bool = True) -> str | None:
        name = self._names.get(module)
        return name and f"{name}.{'train' if mode else 'eval'}()"

    def name_of_clearing(self, module: nn.Module, *_: Any, **__: Any) -> str | None:
        return f"{self._names[module]}.zero_grad()" if module in self._names else None

    def name_of_scheduling(self, scheduler: LRScheduler, *_: Any, **__: Any) -> str | None:
        return "scheduler.step()" if scheduler.optimizer is self.optimizer else None

    def note_scaling(self, scaler: GradScaler, *_: Any, **__: Any) -> None:
        self._scales_next_pass = scaler.is_enabled()

    def enter(self) -> None:
        """Begin a call that may make other calls, as `scaler.step()` does."""
        self.before()
        self._depth += 1

    def leave(self, name: str | None) -> None:
        """End that call, and add its row. `name` is None if the call has raised an error."""
        self._depth -= 1
        if name:
            self.after(name)

    def before(self) -> None:
        """Add a row if the loop has changed the gradients by itself, as with `p.grad = None`."""
        is_recording = not self._depth and len(self.timeline.calls) < MOST_CALLS
        # The norms are compared as text, because NaN is not equal to itself.
        if is_recording and repr(self._gradient_norm()) != repr(self._last_norm):
            self.after(BY_HAND)

    def before_forward(self, module: nn.Module, *_: Any) -> None:
        if module is self._model:
            self.before()

    def after_forward(self, module: nn.Module, *_: Any) -> None:
        if module is self._model:
            self.after(FORWARD)

    def after_step(self, *_: Any) -> None:
        self._stepped = True
        self.after(STEP)

    def after(self, name: str) -> None:
        if self._depth:
            return
        if len(self.timeline.calls) == MOST_CALLS:
            self.timeline.later_calls = (self.timeline.later_calls or 0) + 1
            return
        norm, lost = self._gradient_norm(), []
        if name == BACKWARD:
            self._backward_count += 1
            self._passes += [self._backward_count] if norm else []
            self._is_scaled, self._scales_next_pass = self._scales_next_pass, False
        elif name == BY_HAND and norm and self._used.issuperset(self._passes):
            # No backward pass is waiting for a step, so the loop has computed a gradient itself.
            self._backward_count += 1
            self._passes = [self._backward_count]
        if not norm:
            lost = [number for number in self._passes if number not in self._used]
            self._passes = []
        self._is_scaled &= bool(norm) and name not in (UNSCALE, SCALER_STEP, BY_HAND)
        weights, buffers = self._state()
        modes = {module.training for module in self._model.modules()}
        groups = self.optimizer.param_groups if self.optimizer else []
        call = Call(
            name=name,
            passes=tuple(self._passes),
            used=frozenset(self._used),
            lost=tuple(lost),
            gradient_norm=norm,
            is_scaled=self._is_scaled,
            stepped=self._stepped,
            moved=_distance(weights, self._weights) if self._copies_weights else None,
            buffers_changed=_distance(buffers, self._buffers) != 0,
            mode="mixed" if len(modes) > 1 else "train" if True in modes else "eval",
            records_graph=torch.is_grad_enabled(),
            rates=tuple(float(group["lr"]) for group in groups if "lr" in group),
        )
        self.timeline.calls.append(call)
        # A scaler that skips a step discards the gradient on purpose, so it counts as used.
        if name in (STEP, SCALER_STEP):
            self._used.update(self._passes)
        self._weights, self._buffers = weights, buffers
        self._last_norm, self._stepped = norm, False

    def _state(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        if not self._copies_weights:
            return [], []
        return _copies(self._model.parameters()), _copies(self._model.buffers())

    def _gradient_norm(self) -> float:
        """The norm of the gradients that the optimizer would use, or else of all the model's."""
        weights: Iterable[Tensor] = self._model.parameters()
        if self.optimizer is not None:
            weights = (w for group in self.optimizer.param_groups for w in group["params"])
        return _norm(weight.grad.detach() for weight in weights if weight.grad is not None)


def _patches(recorder: TimelineRecorder) -> Iterator[patching.Patch]:
    watch = functools.partial(_patch, recorder)
    yield watch(nn.Module, "train", recorder.name_of_switch)
    yield watch(nn.Module, "zero_grad", recorder.name_of_clearing)
    yield watch(torch.autograd, "backward", BACKWARD)
    # The public function calls this one, so it is seen however the loop has imported it.
    yield watch(*torch_internals.place_of("clip_by_norm"), CLIP_NORM)
    yield watch(nn.utils, "clip_grad_value_", CLIP_VALUE)
    yield watch(GradScaler, "scale", recorder.note_scaling)
    yield watch(GradScaler, "unscale_", UNSCALE)
    yield watch(GradScaler, "step", SCALER_STEP)
    yield watch(GradScaler, "update", "scaler.update()")
    if recorder.optimizer is not None:
        yield watch(recorder.optimizer, "zero_grad", CLEAR)
    for kind in set(_with_subclasses(LRScheduler)):
        if "step" in vars(kind):
            yield watch(kind, "step", recorder.name_of_scheduling)


def _patch(
    recorder: TimelineRecorder, owner: Any, attribute: str, label: str | Callable[..., str | None]
) -> patching.Patch:
    """Return a patch that records each call. `label` gives the row's name, or None for none."""
    original = getattr(owner, attribute)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        name = label if isinstance(label, str) else label(*args, **kwargs)
        if name is None:
            return original(*args, **kwargs)
        recorder.enter()
        try:
            result = original(*args, **kwargs)
        except BaseException:
            recorder.leave(None)
            raise
        recorder.leave(name)
        return result

    return owner, attribute, watched


def _with_subclasses(kind: type[object]) -> Iterator[type[object]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _copies(tensors: Iterable[Tensor]) -> list[np.ndarray]:
    """Return arrays, since inside `backward()` even `.cpu()` leaves a tensor on a simulated GPU."""
    # NaN is replaced, so that a weight that stays NaN does not seem to change at every call.
    return [tensor.detach().cpu().float().nan_to_num(math.inf).numpy() for tensor in tensors]


def _distance(now: list[np.ndarray], before: list[np.ndarray]) -> float:
    pairs = ((a, b) for a, b in zip(now, before, strict=False) if a.shape == b.shape)
    changes = (a[changed].astype(float) - b[changed] for a, b in pairs if (changed := a != b).any())
    return math.hypot(*map(np.linalg.norm, changes))


def _norm(tensors: Iterable[Tensor]) -> float:
    return math.hypot(*map(_norm_of_one, tensors))


def _norm_of_one(tensor: Tensor) -> float:
    if tensor.numel() > _MOST_IN_FLOAT64:
        return magnitude(tensor)
    return tensor.to_dense().cpu().abs().double().norm().item()
