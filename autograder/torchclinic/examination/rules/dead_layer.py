"""The rule for `dead-layer`."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.data_scale import WEIGHTED_CALLS
from torchclinic.examination.observe.events import Call, Forward, Model
from torchclinic.examination.observe.first_ranges import FirstRanges
from torchclinic.examination.observe.progress import Progress
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.facts.tensors import is_dense, tensors_in

# Beyond these inputs, the slope is less than a hundredth of the slope at 0.
_SATURATED_FROM = {"sigmoid": 6.0, "tanh": 3.0}
FLAT_SHARE = 0.95  # of the values that go through an activation; half is usual for a ReLU
ENOUGH_CALLS = 8
FITTED_LOSS = 0.1  # A model with a lower loss may be saturated because it is rightly sure.
# A last sigmoid that is sure of random answers has a squared error of about 0.5, and other losses
# are no lower.
GUESSING_LOSS = 0.4


@dataclass
class _Streak:
    """The latest calls in a row in which a layer's activation had almost no slope."""

    activation: str
    place: Place | None
    was_alive: bool  # whether the activation had a slope before these calls
    since: int  # how many steps came before these calls
    calls: int = 0
    share: float = 1.0  # the least in any of those calls
    units: int = 1
    # The ReLU units that were on for any sample, in each of the latest calls.
    fired: deque[list[int]] = field(default_factory=lambda: deque(maxlen=ENOUGH_CALLS))

    @property
    def is_sparse_code(self) -> bool:
        """Whether most units work, although each is on for only a few samples."""
        return 2 * len(set().union(*self.fired)) > self.units


class DeadLayer(Rule):
    """A layer's ReLUs are always off, or its sigmoids or tanhs are saturated.

    No gradient passes through such a layer. The loss stays at the level of a guess, and the model
    gives the same answer for every input. The usual causes are a learning rate that is too high,
    large initial weights and unscaled inputs. The finding is a bug if the model's output no longer
    depends on its input, and otherwise a doubt. It is not reported while the loss is falling,
    or if most of the ReLUs are on for at least some samples, as they are in a sparse autoencoder.
    Nor is a last sigmoid that is saturated from the start and does better than a guess.
    """

    kind = "dead-layer"
    family = Family.LEARNING
    lesson = "09"
    needs = ("loop",)
    is_symptom = True
    call_names = WEIGHTED_CALLS | {"relu", *_SATURATED_FROM}

    def start(self) -> None:
        self.progress, self.first_ranges = self.use(Progress), self.use(FirstRanges)
        self.streaks: dict[str, _Streak] = {}  # by the layer before the activation
        self.alive: set[str] = set()
        self.output_is_constant = False
        self.last_layer = ""

    def reset_look(self) -> None:
        self.made_by = WeakIdKeyDictionary()

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        if other.kind == "diverging-loss":
            return own.level == "bug" and other.level == "doubt"
        return other.kind in ("no-gradient", "constant-output") and other.level == "doubt"

    def torch_called(self, call: Call) -> None:
        if call.name in WEIGHTED_CALLS and call.layer and call.results:
            result = call.results[0]
            if result.requires_grad and result.numel() and result.is_floating_point():
                self.made_by[result] = call.layer, -1 if call.name == "linear" else 1
                self.last_layer = call.layer

    def torch_calling(self, call: Call) -> None:
        # The input is read before the call, because an activation may work in place.
        if call.name in WEIGHTED_CALLS or not call.given or call.given[0] not in self.made_by:
            return
        (layer, unit_axis), values = self.made_by.pop(call.given[0]), call.given[0].detach()
        share = _flat_share(call.name, values)
        if share >= FLAT_SHARE:
            streak = self.streaks.setdefault(
                layer, _Streak(call.name, call.place, layer in self.alive, self.observer.steps)
            )
            streak.calls, streak.share = streak.calls + 1, min(streak.share, share)
            if call.name == "relu" and values.ndim:
                by_unit = values.movedim(unit_axis, 0).reshape(values.shape[unit_axis], -1)
                streak.units = len(by_unit)
                streak.fired.append((by_unit > 0).any(1).nonzero().flatten().tolist())
        else:
            self.streaks.pop(layer, None)
            self.alive.add(layer)

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if self.streaks and forward.with_graph:
            given, made = tensors_in(inputs)[:1], tensors_in(output)[:1]
            self.output_is_constant = bool(given and made) and (
                _rows_are_equal(made[0]) and not _rows_are_equal(given[0])
            )

    def run_ended(self) -> None:
        losses = self.progress.losses.values()
        if self.progress.has_improved or all(abs(loss.recent) < FITTED_LOSS for loss in losses):
            return
        beats_a_guess = all(abs(loss.recent) < GUESSING_LOSS for loss in losses)
        for layer, streak in self.streaks.items():
            # A trained model that is fine-tuned is sure of its answers from the first step.
            is_sure = layer == self.last_layer and streak.activation == "sigmoid"
            is_sure &= beats_a_guess and not streak.was_alive and not self.output_is_constant
            if streak.calls >= ENOUGH_CALLS and not streak.is_sparse_code and not is_sure:
                self.report(self._finding(layer, streak))
                return  # The layers after it are silent only because it is.

    def _finding(self, layer: str, streak: _Streak) -> Finding:
        state = "off" if streak.activation == "relu" else "saturated"
        is_bug = streak.share == 1 and self.output_is_constant
        share = "all" if streak.share == 1 else f"at least {int(streak.share * 100)}%"
        saw = (
            f"In each of the last {streak.calls} calls that were observed, the "
            f"`{streak.activation}` after `{layer}` was {state} for {share} of its values."
        )
        if is_bug:
            saw += " The model gives the same output for every sample."
        place = streak.place
        fix = (
            "Use torch's own initialisation, and inputs of about 1. If this is the last layer, "
            "remove the activation unless the loss needs it."
        )
        if streak.was_alive and (info := self.progress.overshooting()):
            saw += f" The layer worked at first, until {info.label} took very large steps."
            place = info.place
            fix = "Make the model again, and train it with an `lr` that is 10 to 100 times lower."
        limit = _SATURATED_FROM.get(streak.activation, 0)
        ranges = self.first_ranges.of_dead_layer(layer, streak.activation, streak.since, limit)
        return self.finding(
            is_bug,
            layer,
            place,
            saw=saw,
            why=f"An activation that is {state} has next to no slope, so the layers before it "
            "stop learning and cannot recover.",
            fix=fix,
            evidence=ranges or self.progress.evidence(f"Almost no gradient passes through {layer}"),
        )


def _flat_share(activation: str, values: Tensor) -> float:
    is_flat = values <= 0 if activation == "relu" else values.abs() > _SATURATED_FROM[activation]
    return int(is_flat.sum()) / is_flat.numel()


def _rows_are_equal(tensor: Tensor) -> bool:
    return is_dense(tensor) and tensor.ndim > 0 and bool((tensor == tensor[:1]).all())
