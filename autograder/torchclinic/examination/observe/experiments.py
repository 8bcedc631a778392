"""Run a model on a changed batch, and compare what its tensor operations return."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic import torch_internals
from torchclinic.examination.observe.listener import Skipped
from torchclinic.examination.observe.observer import name_of_call
from torchclinic.facts.model_contents import layers_of
from torchclinic.facts.places import Place, here, is_users_file
from torchclinic.facts.temporary_copy import copy_inputs, temporary_copy
from torchclinic.facts.tensors import is_dense, tensors_in
from torchclinic.words import shorten

MOST_NUMBERS = 50_000_000  # that one trace or recording may keep
RECURRENT_CALLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
RESHAPING_CALLS = ("view", "reshape", "view_as", "reshape_as", "flatten", "unflatten")


@dataclass
class Result:
    """The first tensor that one operation returned."""

    name: str
    place: Place | None
    layer: nn.Module | None  # the model or layer that a replay was calling, if it was calling one
    tensor: Tensor  # the part of the result that the trace has kept
    shape: tuple[int, ...]
    given: tuple[int, ...]  # the shape of the operation's first tensor
    source: int | None  # the position in the trace of the operation that made that tensor
    is_bidirectional: bool


class Trace(TorchFunctionMode):
    """Keeps a copy of what `crop` selects from each operation's result, while there is room."""

    def __init__(self, crop: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.crop = crop
        self.is_full = False
        self.results: list[Result] = []
        # A replay sets these, because the user's own lines are not running then.
        self.place: Place | None = None
        self.layer: nn.Module | None = None
        self._room = MOST_NUMBERS
        self._sources = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **torch_internals.all_keywords(func, kwargs))
        given, made = tensors_in(args), tensors_in(result)
        if given and made and is_dense(made[0]) and not self.is_full:
            name, copy = name_of_call(func), self.crop(made[0].detach()).clone()
            self._room -= copy.numel()
            self.is_full = self._room < 0
            shape = tuple(given[0].shape) if is_dense(given[0]) else ()
            # `bidirectional` is the last argument of a packed call, and else the last but one.
            is_packed = name in RECURRENT_CALLS and not isinstance(args[3], bool)
            both_ways = name in RECURRENT_CALLS and bool(args[-1 if is_packed else -2])
            place = here() if self.layer is not None or not self.place else None
            if self.place and not (place and is_users_file(place.file)):
                place = self.place
            source = self._sources.get(given[0])
            self._sources[made[0]] = len(self.results)
            self.results.append(
                Result(
                    name, place, self.layer, copy, tuple(made[0].shape), shape, source, both_ways
                )
            )
        return result


def current_trace() -> Trace | None:
    return next((m for m in torch_internals.function_modes() if isinstance(m, Trace)), None)


def evaluate(module: nn.Module, inputs: Any, mode: TorchFunctionMode | None = None) -> list[Tensor]:
    """Run a temporary copy of `module` in evaluation mode, and return its output's tensors."""
    args, kwargs = copy_inputs(inputs)
    # Gradients stay on, because some models differentiate inside `forward`.
    with temporary_copy(module), torch.inference_mode(False), torch.enable_grad():
        for layer in layers_of(module):
            layer.training = False  # BatchNorm mixes its batch on purpose while it trains.
        try:
            with mode or nullcontext():
                output = module(*args, **kwargs)
        except Skipped:
            raise
        except Exception as error:
            cause = shorten(" ".join(str(error).split()), 120).rstrip(".")
            raise Skipped(
                f"the model raised {type(error).__name__} in our experiment: {cause}."
            ) from None
        return [tensor.detach() for tensor in tensors_in(output) if is_dense(tensor)]


def differences(old: Tensor, new: Tensor) -> Tensor:
    """Return where two tensors differ by more than rounding could explain."""
    if not old.is_floating_point():
        return old != new
    finite = old[old.isfinite() & (old > -1e4)]  # Masked scores must not set the scale.
    scale = float(finite.abs().max()) if finite.numel() else 0.0
    tolerance = 100 * torch.finfo(old.dtype).eps if old.element_size() > 2 else 0.03
    atol = max(tolerance, 1e-5) * scale
    return ~torch.isclose(old, new, rtol=1e-5, atol=atol, equal_nan=True)
