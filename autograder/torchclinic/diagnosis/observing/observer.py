"""Overhear a run, and tell the detectors. Nothing that goes wrong here reaches the run."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode

from torchclinic import torch_internals
from torchclinic.devices import patching
from torchclinic.diagnosis.finding import Findings
from torchclinic.diagnosis.observing import graph
from torchclinic.diagnosis.observing.cast import Cast
from torchclinic.diagnosis.observing.events import Backward, Call, Detector, Forward, Model
from torchclinic.diagnosis.places import here
from torchclinic.diagnosis.tensors import is_dense, tensors_in

# In evaluation these take a fused path, which rounds differently, unless a function mode is on.
_FUSING = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
_BACKWARD = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_SAME_CALL = {"truediv": "div", "rdiv": "rtruediv", "radd": "add", "rmul": "mul", "rsub": "sub"}
_SAME_CALL |= {"iadd": "add", "isub": "sub", "imul": "mul", "itruediv": "div", "idiv": "div"}

_observers: list["Observer"] = []  # only the last one listens
_call_layer = torch_internals.call_layer
_load_state_dict, _add_param_group = nn.Module.load_state_dict, Optimizer.add_param_group


class Observer(TorchFunctionMode):
    """Models and steps are always heard. Single calls of torch are heard during a close look."""

    def __init__(self, findings: Findings, eager: bool = False) -> None:
        super().__init__()
        self.findings = findings
        self.eager = eager  # compiled code is being run as it was written
        self.detectors: list[Detector] = []
        self.cast = Cast()
        self.closely = self.busy = False
        self.steps = self.backwards = 0
        self.layers: list[nn.Module] = []
        self.running: Model | None = None  # the one that is running
        self.stepping: Optimizer | None = None
        self.thread = threading.get_ident()

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as undo:
            if not self.eager:
                torch_internals.never_compile_alone(_hear_layer, Observer.__torch_function__)
            if not _observers:
                undo.enter_context(_attached())
            _observers.append(self)
            undo.callback(_observers.remove, self)
            undo.callback(self.look_closely, False)
            yield

    def look_closely(self, closely: bool) -> None:
        if closely and not self.closely:
            torch_internals.push_function_mode(self)
        elif self.closely and not closely:
            torch_internals.remove_function_mode(self)
        self.closely = closely

    @contextmanager
    def aside(self, subject: str = "this run") -> Iterator[None]:
        """Our own work, which is not overheard and cannot raise."""
        was, self.busy = self.busy, True
        try:
            with self.findings.trying(subject):
                yield
        finally:
            self.busy = was

    def tell(self, event: str, *arguments: Any) -> None:
        was, self.busy = self.busy, True
        for detector in self.detectors:
            try:
                if self.closely or detector.always or event == "crashed":
                    getattr(detector, event)(*arguments)
            except Exception as error:
                self.findings.skip_for(detector.looks_for, error)
                self.detectors = [other for other in self.detectors if other is not detector]
        self.busy = was

    def turning_point(self, event: str, *novelty: object) -> None:
        """A moment at which a subclass may begin or end a close look, or stop the run."""

    def layer_entered(self, layer: nn.Module) -> None:
        if self.closely:
            self.tell("layer_called", layer)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_compiling() or torch_internals.compiler_callback():
            return func(*args, **(kwargs or {}))
        kwargs = torch_internals.all_keywords(func, kwargs)
        if _listener() is not self or (self.stepping and not torch.is_grad_enabled()):
            return func(*args, **kwargs)
        if func in _BACKWARD:
            return self._backward(func, args, kwargs)
        result = func(*args, **kwargs)
        name = name_of_call(func)
        results = tensors_in(args[0] if name == "setitem" else result)
        if results or name in ("item", "numpy", "tolist", "float", "grad="):
            with self.aside():
                given = list(filter(_is_readable, tensors_in([args, kwargs])))
                results = list(filter(_is_readable, results))
                call = Call(name, args, kwargs, given, results, here(), self.layers, self.running)
                for tensor in results:
                    graph.stamp(tensor, name, call.place)
                self.tell("torch_called", call)
        return result

    def _backward(self, func: Any, args: Any, kwargs: Any) -> Any:
        backward = None
        with self.aside():
            losses = tensors_in(args[0])
            nodes = dict(graph.walk(loss.grad_fn for loss in losses))
            if func is not torch.autograd.grad:
                self.backwards += 1
                backward = Backward(losses, nodes, graph.leaves(nodes), here(), self.steps)
                self.tell("before_backward", backward)
            for optimizer in list(self.cast.steppers) if self.backwards == 1 else ():
                self.cast.stepper_of(optimizer)  # by now it has been given a name
            for node, stamp in nodes.items():
                if stamp is None or graph.leaves([node]):
                    continue
                graph.put(stamp, node)
                stamp.used_in = self.steps if stamp.used_in is None else stamp.used_in
                while stamp.if_used:
                    stamp.if_used.pop()()
        result = func(*args, **kwargs)
        if backward:
            self.tell("after_backward", backward)
            self.turning_point("backward")
        return result

    def call_layer(self, layer: nn.Module, args: Any, kwargs: Any) -> Any:
        forward = None
        if not self.layers:
            with self.aside():
                if model := self.cast.model_of(layer):
                    manner = here(), layer.training, torch.is_grad_enabled()
                    self.turning_point("forward", *manner)
                    forward = Forward(*manner, self.steps, self.closely)
                    self.running = model
        self.layer_entered(layer)
        unheard = (
            self.closely and self in torch_internals.function_modes() and self._disturbs(layer)
        )
        self.layers.append(layer)
        try:
            if unheard:
                torch_internals.remove_function_mode(self)
            output = _call_layer(layer, *args, **kwargs)
        finally:
            self.layers.pop()
            if forward:
                self.running = None
            if unheard:
                torch_internals.push_function_mode(self)
        if forward and model:
            with self.aside():
                for tensor in tensors_in(output) if self.closely else ():
                    if stamp := graph.stamp(tensor, "forward", forward.place):
                        stamp.if_used.append(forward.use)
                self.tell("model_returned", model, layer, forward, (args, kwargs), output)
        return output

    def _disturbs(self, layer: nn.Module) -> bool:
        if torch_internals.is_compiled(layer) and not self.eager:
            self.findings.skip("the inside of a compiled model: run it once without `compile`.")
            return True
        return isinstance(layer, _FUSING) and not layer.training

    def before_step(self, optimizer: Optimizer) -> None:
        if self.stepping is None:  # not one that another optimizer wraps
            with self.aside():
                stepper = self.cast.stepper_of(optimizer, stepping=True)
                idle = frozenset(t.grad is None for t in stepper.tensors if t.requires_grad)
                self.turning_point("optimizer", stepper.stepped_at, stepper.built, idle)
                self.tell("before_step", stepper, optimizer)
            self.stepping = optimizer
        elif self.stepping is not optimizer:
            with self.aside():
                self.cast.stepper_of(optimizer).groups = []  # the outer one speaks for it

    def after_step(self, optimizer: Optimizer) -> None:
        if self.stepping is optimizer:
            self.stepping = None
            self.steps += 1
            with self.aside():
                stepper = self.cast.steppers[optimizer]
                stepper.steps += 1
                self.tell("after_step", stepper, optimizer)
            self.turning_point("step")


@functools.lru_cache(4096)
def name_of_call(func: Any) -> str:
    name = getattr(func, "__name__", "")
    if name in ("__get__", "__set__"):
        return getattr(func.__self__, "__name__", "") + "=" * (name == "__set__")
    name = name.strip("_").removeprefix("special_")
    return _SAME_CALL.get(name, name)


def _is_readable(tensor: Tensor) -> bool:
    """A view that was taken and written to without gradients raises if asked for its graph."""
    try:
        _ = tensor.grad_fn
    except RuntimeError:
        return False
    return is_dense(tensor)


def _listener() -> Observer | None:
    last = _observers[-1] if _observers else None
    if last is None or last.busy or last.thread != threading.get_ident():
        return None
    return None if torch_internals.is_out_of_reach() else last


def _hear_layer(layer: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling() or torch_internals.compiler_callback():
        return _call_layer(layer, *args, **kwargs)
    if observer := _listener():
        return observer.call_layer(layer, args, kwargs)
    return _call_layer(layer, *args, **kwargs)


def _hook(action: Callable[..., None]) -> Callable[..., None]:
    def hook(*arguments: Any) -> None:
        if torch.compiler.is_compiling() or torch_internals.compiler_callback():
            return
        if observer := _listener():
            action(observer, *arguments)

    return hook


def _hear_loading(module: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
    result = None
    try:
        result = _load_state_dict(module, state_dict, *args, **kwargs)
        return result
    finally:
        if observer := _listener():
            observer.tell("weights_loaded", module, state_dict, result)


def _hear_group(optimizer: Optimizer, param_group: Any) -> None:
    _add_param_group(optimizer, param_group)
    if observer := _listener():
        with observer.aside():
            stepper = observer.cast.stepper_of(optimizer, born=observer.steps)
            observer.tell("optimizer_met", stepper, optimizer)


def _hear_parameter(observer: Observer, layer: nn.Module, name: str, parameter: Any) -> None:
    is_new = isinstance(parameter, nn.Parameter) and not torch_internals.is_replica(layer)
    if observer.layers and observer.closely and is_new:
        observer.tell("parameter_made", layer, parameter)


@contextmanager
def _attached() -> Iterator[None]:
    """torch's global layer hooks would do, but they see no keywords and make `compile` warn."""
    patches = [
        (nn.Module, _call_layer.__name__, _hear_layer),
        (nn.Module, "load_state_dict", functools.wraps(_load_state_dict)(_hear_loading)),
        (Optimizer, "add_param_group", _hear_group),
    ]
    with (
        patching.applied(patches),
        register_optimizer_step_pre_hook(_hook(lambda o, given, *_: o.before_step(given))),
        register_optimizer_step_post_hook(_hook(lambda o, given, *_: o.after_step(given))),
        nn.modules.module.register_module_parameter_registration_hook(_hook(_hear_parameter)),
    ):
        yield


def _leave_forks_alone() -> None:
    """A DataLoader's workers would otherwise be overheard for as long as they live."""
    for observer in _observers:
        observer.look_closely(False)
        observer.thread = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_forks_alone)
