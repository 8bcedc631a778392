"""Record the calls that lead from a batch to its loss, so that experiments can repeat them.

This works however the user calls their model: as a whole, through `forward`, or layer by layer.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic import torch_internals
from torchclinic.examination.observe.events import Backward, Call, Forward, Model
from torchclinic.examination.observe.experiments import MOST_NUMBERS, current_trace
from torchclinic.examination.observe.listener import Listener, Skipped
from torchclinic.examination.observe.samples import (
    MOST_SAMPLES,
    current_precision,
    silenced_output,
    unwrap,
)
from torchclinic.facts.places import Place
from torchclinic.facts.temporary_copy import copy_inputs
from torchclinic.facts.tensors import is_dense, tensors_in

BACKWARDS_IN_A_LOOK = 3  # This is enough for a GAN's real, fake and generator losses.
MOST_CALLS = 20_000


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor in a recorded call."""

    number: int


@dataclass
class RecordedCall:
    name: str  # This is empty for a call of a module.
    function: Any
    leaves: list[Any]  # the flattened pair of args and kwargs, with a slot for each tensor
    structure: Any
    reads: list[Slot]
    writes: list[Slot]
    place: Place | None
    model_name: str = ""
    is_whole_model: bool = False
    has_weights: bool = False
    is_loss: bool = False


class Replay(nn.Module):
    """A module that repeats recorded calls. Run it with `experiments.evaluate`.

    Its arguments replace the first of `inputs`, which are the tensors that came from outside.
    """

    def __init__(
        self, calls: list[RecordedCall], outside: dict[Slot, Tensor], outputs: list[Slot]
    ) -> None:
        super().__init__()
        needed, kept = set(outputs), []
        for call in reversed(calls):
            if not needed.isdisjoint(call.writes):
                needed.update(call.reads)
                kept.append(call)
        self.calls, self.outputs = kept[::-1], outputs
        self.outside = {s: outside[s] for c in self.calls for s in c.reads if s in outside}
        self.layers = nn.ModuleList({call.function: 0 for call in self.calls if not call.name})
        self.input_slots = [s for s, tensor in self.outside.items() if not tensor.requires_grad]
        # The batch is put first, ahead of inputs such as a range of positions.
        self.input_slots.sort(key=lambda slot: outside[slot].ndim < 2 or len(outside[slot]) < 2)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(self.outside[slot] for slot in self.input_slots)

    @property
    def model_name(self) -> str:
        return next((call.model_name for call in reversed(self.calls) if call.has_weights), "")

    def up_to_prediction(self) -> "Replay":
        """Return the part of the replay that computes the loss's first argument."""
        for call in self.calls:
            if call.is_loss and (computed := [s for s in call.reads if s not in self.outside]):
                return Replay(self.calls, self.outside, computed[:1])
        # The loss is written by hand, so the prediction is the last layer's, or its softmax.
        last = [call for call in self.calls if call.has_weights or "softmax" in call.name][-1]
        return Replay(self.calls, self.outside, last.writes)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        values = self.outside | dict(zip(self.input_slots, inputs, strict=False))
        trace = current_trace()
        for call in self.calls:
            if trace:
                trace.place, trace.layer = call.place, None if call.name else call.function
            leaves = [values[leaf] if isinstance(leaf, Slot) else leaf for leaf in call.leaves]
            args, kwargs = call.structure.unflatten(leaves)
            result = call.function(*args, **kwargs)
            made = list(filter(is_dense, tensors_in(args[0] if call.name == "setitem" else result)))
            if len(made) != len(call.writes):  # A detector returns losses only while it trains.
                name = call.name or call.model_name
                raise Skipped(f"`{name}` returns other results in evaluation than in training.")
            values.update(zip(call.writes, made, strict=True))
        return [values[slot] for slot in self.outputs]


class _Recording:
    """The calls since the last backward pass. It holds no tensor that has a graph."""

    def __init__(self) -> None:
        self.calls: list[RecordedCall] = []
        self.outside: dict[Slot, Tensor] = {}
        self.slots = WeakIdKeyDictionary()
        self.precision: torch.autocast | None = None
        self._count = self._numbers = 0

    @property
    def is_full(self) -> bool:
        return len(self.calls) >= MOST_CALLS or self._numbers > MOST_NUMBERS

    def has_computed(self, tensor: Tensor) -> bool:
        return tensor in self.slots and self.slots[tensor] not in self.outside

    def add(
        self, name: str, function: Any, arguments: Any, results: list[Tensor], place: Place | None
    ) -> RecordedCall:
        reads: list[Slot] = []

        def replace(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return copy_inputs(leaf)
            reads.append(self.slots.get(leaf) or self._take_from_outside(leaf))
            return reads[-1]

        leaves, structure = torch_internals.tree_flatten(arguments)
        leaves = [replace(leaf) for leaf in leaves]
        writes = [self._new_slot(tensor) for tensor in results]
        self.calls.append(RecordedCall(name, function, leaves, structure, reads, writes, place))
        return self.calls[-1]

    def _new_slot(self, tensor: Tensor) -> Slot:
        self._count += 1
        slot = self.slots[tensor] = Slot(self._count)
        return slot

    def _take_from_outside(self, tensor: Tensor) -> Slot:
        slot, is_weight = self._new_slot(tensor), isinstance(tensor, nn.Parameter)
        self._numbers += 0 if is_weight else tensor.numel()
        self.outside[slot] = tensor if is_weight or self.is_full else tensor.detach().clone()
        return slot


class Replays(Listener):
    """Keeps a replay of the first loss that each model is trained on."""

    def start(self) -> None:
        self._kept: dict[frozenset[str], tuple[Replay, torch.autocast]] = {}

    def reset_look(self) -> None:
        self._backwards = 0
        self._recording: _Recording | None = _Recording()

    def torch_called(self, call: Call) -> None:
        recording = self._recording
        if recording is None or call.model or not call.results or call.name.endswith("="):
            return
        has_weights = any(isinstance(tensor, nn.Parameter) for tensor in call.given)
        starts = has_weights and call.results[0].grad_fn is not None
        if starts or any(map(recording.has_computed, call.given)):
            arguments = call.args, dict(call.kwargs)
            recorded = recording.add(call.name, call.function, arguments, call.results, call.place)
            recorded.is_loss = call.name.endswith(("loss", "kl_div")) or "entropy" in call.name
            self._stop_if_full(recording)

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        recording = self._recording
        results = list(filter(is_dense, tensors_in(output)))
        if recording is None or not forward.with_graph or not results:
            return
        layer = part if isinstance(part, nn.DataParallel) else unwrap(part)
        recorded = recording.add("", layer, inputs, results, forward.place)
        recorded.model_name, recorded.is_whole_model = model.name, part is model.module
        recorded.has_weights = next(part.parameters(), None) is not None
        recorded.is_loss = not recorded.has_weights and results[0].ndim == 0
        if recorded.has_weights and recording.precision is None:
            recording.precision = current_precision(results[0])
        self._stop_if_full(recording)

    def _stop_if_full(self, recording: _Recording) -> None:
        if recording.is_full:
            self._recording = None

    def before_backward(self, backward: Backward) -> None:
        recording = self._recording
        self._backwards += 1
        self._recording = _Recording() if self._backwards < BACKWARDS_IN_A_LOOK else None
        if recording is None or recording.precision is None or len(self._kept) >= MOST_SAMPLES:
            return
        losses = [recording.slots[loss] for loss in backward.losses if recording.has_computed(loss)]
        replay = Replay(recording.calls, recording.outside, losses)
        if names := frozenset(call.model_name for call in replay.calls if call.has_weights):
            self._kept.setdefault(names, (replay, recording.precision))

    def run_experiments(self) -> None:
        kept, self._kept = self._kept, {}
        for replay, precision in kept.values():
            with silenced_output(), precision:
                self.observer.tell("replay_ready", replay)
