"""The rule for `equal-weights`."""

import weakref
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Backward, Call, Forward, Model
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, assigned
from torchclinic.facts.tensors import is_dense
from torchclinic.words import listed

_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
ENOUGH_PASSES = 5  # A layer behind a gate that starts at zero gets its first gradient late.
MOST_FILLS = 20_000


@dataclass
class _Suspect:
    """A weight that had one value throughout when it was first used."""

    weight: "weakref.ref[Tensor]"
    name: str
    value: float
    place: Place | None
    is_in_layer: bool  # If not, it is used as in `x @ weight`, so its units are its columns.
    passes: int = 0
    has_gradient: bool = False


class EqualWeights(Rule):
    """All the units of a layer start with the same weights, and so stay the same.

    Units that start equal get equal gradients, so a wide layer acts as a single unit. If the
    weights are all zero, often only the last bias learns. The loss stalls early. A layer that
    starts at zero on purpose, such as a LoRA adapter, is not reported, because its units part at
    once. One zero layer that never gets a gradient is only a doubt.
    """

    kind = "equal-weights"
    family = Family.MODEL
    lesson = "09"
    needs = ("inputs",)
    call_names = frozenset({"constant", "fill", "zero", "zeros", "ones", "full"})

    def start(self) -> None:
        self.filled_at: dict[int, Place | None] = {}  # by address, so that `.data` counts too
        self.suspects: dict[int, _Suspect] = {}
        self.seen_models: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self.matrices = self.constant_matrices = 0

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        is_doubt = other.level == "doubt"
        return other.kind in ("no-gradient", "dead-layer", "constant-output") and (
            is_doubt or own.level == "bug"
        )

    def torch_called(self, call: Call) -> None:
        for result in call.results[:1]:
            if result.ndim > 1 and len(self.filled_at) < MOST_FILLS and not call.layers:
                self.filled_at[result.data_ptr()] = call.place

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if model.module in self.seen_models or not forward.with_graph:
            return
        self.seen_models.add(model.module)
        for path, layer in model.module.named_modules():
            for name, weight in layer.named_parameters(path, recurse=False):
                if weight.ndim < 2 or not is_dense(weight) or not weight.is_floating_point():
                    continue
                self.matrices += 1
                values = weight.detach()
                if values.numel() and values.min() == values.max():
                    self.constant_matrices += 1
                    place = self.filled_at.get(weight.data_ptr()) or assigned(model.module, name)
                    self.suspects[id(weight)] = _Suspect(
                        weakref.ref(weight),
                        f"{model.name}.{name}",
                        float(values.max()),
                        place or forward.place,
                        isinstance(layer, _LAYERS),
                    )

    def after_backward(self, backward: Backward) -> None:
        for leaf in backward.leaves:
            suspect = self.suspects.get(id(leaf))
            if suspect is None or leaf.grad is None or suspect.weight() is not leaf:
                continue
            if _has_equal_units(leaf, suspect) and _has_equal_units(leaf.grad, suspect):
                suspect.passes += 1
                suspect.has_gradient |= bool(leaf.grad.any())
            else:
                del self.suspects[id(leaf)]

    def run_ended(self) -> None:
        are_all_constant = self.constant_matrices == self.matrices > 1
        is_loop = "loop" in self.observer.given
        if not is_loop and not are_all_constant:
            return  # One step cannot tell whether the units will part.
        if 0 < self.observer.steps < ENOUGH_PASSES and not are_all_constant:
            return  # A gate opens with the steps, however many passes each step accumulates.
        stuck = [
            suspect
            for suspect in self.suspects.values()
            if suspect.passes >= (ENOUGH_PASSES if is_loop else 1)
            and (suspect.is_in_layer or are_all_constant)
            and ((weight := suspect.weight()) is None or _has_equal_units(weight, suspect))
        ]
        if not stuck:
            return
        first = stuck[0]
        finding = self.finding(
            are_all_constant or any(suspect.has_gradient for suspect in stuck),
            "",
            first.place,
            saw=f"Every value of `{first.name}` started at {first.value:.3g}. The units of "
            f"{listed([suspect.name for suspect in stuck])} are still all alike, and so are their "
            "gradients.",
            why="Units with equal weights compute the same thing and get the same update, so "
            "nothing ever makes them differ. Weights of zero also pass no gradient back.",
            fix="Keep torch's own random initialisation, or use one such as "
            "`nn.init.kaiming_normal_(weight)`. Biases may start at zero.",
        )
        self.report(finding)


def _has_equal_units(tensor: Tensor, suspect: _Suspect) -> bool:
    if not is_dense(tensor):
        return False
    units = tensor.detach() if suspect.is_in_layer else tensor.detach().movedim(-1, 0)
    return len(units) > 1 and bool((units - units[0]).abs().max() <= 1e-4 * units.abs().max())
