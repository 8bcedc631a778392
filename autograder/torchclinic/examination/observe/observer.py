"""Observe a run, and tell the listeners. No error of ours gets from here into the run."""

import functools
import threading
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

from torchclinic import torch_internals
from torchclinic.devices import patching
from torchclinic.examination.finding import Finding, Findings
from torchclinic.examination.observe import graph, hooks
from torchclinic.examination.observe.dispatch import Dispatcher, Handler
from torchclinic.examination.observe.events import (
    Backward,
    Call,
    Crash,
    Forward,
    Ingredient,
    Model,
    OptimizerInfo,
)
from torchclinic.examination.observe.listener import Listener, Tracker
from torchclinic.examination.observe.names import Names
from torchclinic.facts.places import Place, here
from torchclinic.facts.tensors import is_dense, tensors_in

# In evaluation mode these layers take a fused path, unless a function mode is on. The two paths
# round differently, so we step aside to keep the user's numbers the same.
_FUSING = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
_SAME_CALL = {"truediv": "div", "rdiv": "rtruediv", "radd": "add", "rmul": "mul", "rsub": "sub"}
_SAME_CALL |= {"iadd": "add", "isub": "sub", "imul": "mul", "itruediv": "div", "idiv": "div"}
# Listeners are told of these calls although they return no tensor.
_WITHOUT_RESULT = ("item", "numpy", "tolist", "float", "grad=", "data=")
# A dataset repeats the same few operations for every sample, and each costs far less than we spend
# on observing it. So a close look follows only this many operations inside DataLoaders.
MOST_CALLS_IN_LOADERS = 4000


class Observer(TorchFunctionMode):
    """The source of all events. It is on torch's stack of function modes during a close look."""

    def __init__(
        self, given: Collection[Ingredient], runs_eagerly: bool, records_figures: bool = False
    ) -> None:
        super().__init__()
        self.given, self.records_figures = given, records_figures
        self.runs_eagerly = runs_eagerly  # whether `torch.compile` has been switched off
        self.findings = Findings()
        self.dispatcher = Dispatcher(self.findings)
        self.names = Names()
        self.thread = threading.get_ident()
        self.closely = self.is_paused = self.in_backward = False
        self.steps = self.backwards = 0
        self.loaders_running = self._calls_in_loaders = 0
        self.layers: list[nn.Module] = []  # those that are running, outermost first
        self.running: Model | None = None
        self.stepping: Optimizer | None = None
        self.moved_the_model = False  # whether `examine` has put it on a simulated GPU
        self.shortened_epochs = False  # whether the command has left out batches of a DataLoader
        # When the command ends a run whose ranks hang, the user's line at which this rank waited.
        self.waiting_at: Place | None = None
        # The latest error from torch, in case the program catches it and then gives up.
        self.caught: Exception | None = None
        self._trackers: dict[type, Listener] = {}
        self._is_explaining = False

    def add(self, listener: type[Listener]) -> None:
        with self.paused(listener.title()):
            self.tracker(listener)

    def tracker(self, kind: type[Tracker]) -> Tracker:
        """Return the one listener of this class, which is made when it is first asked for."""
        if kind not in self._trackers:
            self._trackers[kind] = kind(self)
            if self.records_figures or not kind.only_for_figures:
                self.dispatcher.add(self._trackers[kind])
        return cast(Tracker, self._trackers[kind])

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Attach to torch for the block. Add all the listeners first."""
        torch_internals.require_for_examination()
        with ExitStack() as undo:
            undo.enter_context(hooks.activated(self))
            # These come second, so that they wrap the observer's own patches of the same functions.
            undo.enter_context(patching.applied(self._subscription_patches()))
            undo.callback(self.look_closely, False)
            yield

    def _subscription_patches(self) -> list[patching.Patch]:
        patches = []
        for function, listeners in self.dispatcher.subscriptions().items():
            try:
                patches.append(hooks.subscription_patch(self, function))
            except Exception as error:
                for listener in listeners:
                    self.dispatcher.drop(listener, error)
        if not self.runs_eagerly:
            wrappers = [wrapper for _, _, wrapper in patches]
            torch_internals.never_compile_alone(Observer.__torch_function__, *wrappers)
        return patches

    def look_closely(self, closely: bool) -> None:
        if closely and not self.closely:
            torch_internals.push_function_mode(self)
            self._calls_in_loaders = 0
        elif self.closely and not closely:
            torch_internals.remove_function_mode(self)
        self.closely = closely

    @contextmanager
    def paused(self, subject: str = "this run") -> Iterator[None]:
        """Do work of our own, which is not observed and cannot raise."""
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        except Exception as error:
            self.findings.record_failure(subject, error)
        finally:
            self.is_paused = was_paused

    def tell(self, event: Hashable, *arguments: Any, closely: bool = False) -> None:
        """Deliver an event. With `closely`, it goes to every listener even between looks."""
        self._deliver(self.dispatcher.handlers(event, closely or self.closely), *arguments)

    def _deliver(self, handlers: list[Handler], *arguments: Any) -> None:
        if handlers:
            with self.paused():
                self.dispatcher.deliver(handlers, *arguments)

    def tell_of_crash(self, crash: Crash) -> None:
        self._is_explaining = True
        self.tell("crashed", crash)
        self._is_explaining = False

    def report(self, finding: Finding) -> None:
        self.findings.add(replace(finding, explains_error=True) if self._is_explaining else finding)

    # Subclasses override these, for example to begin and end close looks.

    def begin_look(self) -> None: ...

    def outermost_layer_starting(self, layer: nn.Module) -> None: ...

    def model_starting(self, forward: Forward, inputs: Any) -> None: ...

    def step_starting(self, info: OptimizerInfo) -> None: ...

    def step_finished(self) -> None: ...

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_compiling() or torch_internals.compiler_callback():
            return func(*args, **(kwargs or {}))
        kwargs = torch_internals.all_keywords(func, kwargs)
        if hooks.active_observer() is not self or (self.stepping and not torch.is_grad_enabled()):
            return func(*args, **kwargs)
        if self.loaders_running and not self.layers:
            self._calls_in_loaders += 1
            if self._calls_in_loaders > MOST_CALLS_IN_LOADERS:
                return func(*args, **kwargs)
        name = name_of_call(func)
        if func is torch.autograd.grad:
            with self.paused():
                self._mark_used(dict(graph.walk(t.grad_fn for t in tensors_in(args[0]))))
                self.tell("gradient_requested", tensors_in(args[1:2]))
            return func(*args, **kwargs)
        if handlers := self.dispatcher.call_handlers("torch_calling", name):
            with self.paused():
                self._deliver(handlers, self._call(func, args, kwargs, []))
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            self._remember(error)
            raise
        results = tensors_in(args[0] if name == "setitem" else result)
        if results or name in _WITHOUT_RESULT:
            with self.paused():
                call = self._call(func, args, kwargs, results)
                for tensor in call.results:
                    graph.stamp(tensor, name, call.place)
                self._deliver(self.dispatcher.call_handlers("torch_called", name), call)
        return result

    def _call(self, func: Any, args: Any, kwargs: Any, results: list[Tensor]) -> Call:
        given = list(filter(_is_readable, tensors_in([args, kwargs])))
        results = list(filter(_is_readable, results))
        name = name_of_call(func)
        return Call(args, kwargs, name, given, results, here(), self.layers, self.running, func)

    def _remember(self, error: Exception) -> None:
        # An error keeps its frames' tensors alive, which would defeat a retry with a smaller batch.
        self.caught = None if isinstance(error, torch.OutOfMemoryError) else error

    def run_backward(self, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        backward = None
        with self.paused():
            self.backwards += 1
            losses = tensors_in(args[0] if args else kwargs["tensors"])
            nodes = dict(graph.walk(loss.grad_fn for loss in losses if self.closely))
            backward = Backward(losses, nodes, graph.leaves(nodes), here(), self.steps)
            if self.backwards == 1:  # By now the user has given names to the optimizers.
                for optimizer in list(self.names.optimizers):
                    self.names.info_of(optimizer)
            self.tell("before_backward", backward)
            self._mark_used(nodes)
        self.in_backward = True
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            self._remember(error)
            raise
        finally:
            self.in_backward = False
        if backward:
            self.tell("after_backward", backward)
        return result

    def _mark_used(self, nodes: dict[graph.Node, graph.Stamp | None]) -> None:
        """Record that gradients flow through these nodes, and run what was waiting for that."""
        for node, stamp in nodes.items():
            if stamp is None or graph.leaves([node]):
                continue
            graph.put(stamp, node)
            if stamp.used_in is None:
                stamp.used_in = self.steps
            while stamp.if_used:
                stamp.if_used.pop()()

    def call_layer(self, func: Callable[..., Any], layer: nn.Module, args: Any, kwargs: Any) -> Any:
        model = forward = None
        if not self.layers:
            with self.paused():
                self.outermost_layer_starting(layer)
                if model := self.names.model_of(layer):
                    with_graph = torch.is_grad_enabled()
                    forward = Forward(here(), layer.training, with_graph, self.steps, self.closely)
                    self.model_starting(forward, (args, kwargs))
                    self.running, self.caught, forward.closely = model, None, self.closely
        steps_aside = False
        if self.closely:
            if model:
                self.tell("model_called", model, layer, (args, kwargs))
            self.tell("layer_called", layer)
            steps_aside = self._would_disturb(layer) and self in torch_internals.function_modes()
        self.layers.append(layer)
        try:
            if steps_aside:
                torch_internals.remove_function_mode(self)
            output = func(layer, *args, **kwargs)
        except Exception as error:
            self._remember(error)
            raise
        finally:
            self.layers.pop()
            if forward:
                self.running = None
            if steps_aside:
                torch_internals.push_function_mode(self)
        if forward and model:
            with self.paused():
                for tensor in tensors_in(output) if self.closely else ():
                    if stamp := graph.stamp(tensor, "forward", forward.place):
                        stamp.if_used.append(forward.use)
                self.tell("model_returned", model, layer, forward, (args, kwargs), output)
        elif self.closely and self.layers:
            self.tell("layer_returned", layer, output)
        return output

    def _would_disturb(self, layer: nn.Module) -> bool:
        if torch_internals.is_compiled(layer) and not self.runs_eagerly:
            self.findings.skip("the inside of a compiled model: run it once without `compile`.")
            return True
        return isinstance(layer, _FUSING) and not layer.training

    def optimizer_made(self, optimizer: Optimizer) -> None:
        with self.paused():
            self.tell("optimizer_met", self.names.info_of(optimizer, self.steps), optimizer)

    def before_step(self, optimizer: Optimizer) -> None:
        with self.paused():
            if self.stepping is None:
                info = self.names.info_of(optimizer)
                info.stepped_at = here()
                self.step_starting(info)
                self.tell("before_step", info, optimizer)
                self.stepping = optimizer
            elif self.stepping is not optimizer:
                # Another optimizer wraps this one, and is judged in its place.
                self.names.info_of(optimizer).param_groups = []

    def after_step(self, optimizer: Optimizer) -> None:
        if self.stepping is optimizer:
            self.stepping = self.caught = None
            self.steps += 1
            with self.paused():
                info = self.names.optimizers[optimizer]
                info.steps += 1
                self.tell("after_step", info, optimizer)
                self.step_finished()


@functools.lru_cache(4096)
def name_of_call(func: Any) -> str:
    name = getattr(func, "__name__", "")
    if name in ("__get__", "__set__"):
        return getattr(func.__self__, "__name__", "") + "=" * (name == "__set__")
    name = name.strip("_").removeprefix("special_")
    return _SAME_CALL.get(name, name)


def _is_readable(tensor: Tensor) -> bool:
    # A view that was taken and written to without gradients raises when asked for its graph.
    try:
        _ = tensor.grad_fn
    except RuntimeError:
        return False
    return is_dense(tensor)
