"""The rule for `frozen-batch-norm`."""

from dataclasses import dataclass, field
from typing import Any
from weakref import ref

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic import torch_internals
from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call, FunctionCall, Model, OptimizerInfo
from torchclinic.examination.observe.listener import after, before
from torchclinic.examination.observe.survey import trainable
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, here
from torchclinic.facts.tensors import magnitude
from torchclinic.words import count

FEWEST_STEPS = 3


@dataclass
class _Drift:
    """A batch norm that has updated its running statistics outside the graph of any loss."""

    model: Model
    layers: list[nn.Module]  # those that were running, from the outermost to the batch norm
    weight: Tensor
    place: Place | None
    weight_norm: float
    steps: set[int] = field(default_factory=set)


class FrozenBatchNorm(Rule):
    """A batch norm in a frozen part of the model goes on changing its statistics.

    There is no error, but the frozen part's outputs drift, and it does worse on the task that it
    was first trained for. Some fine-tuning recipes want the statistics to follow the new data, so
    this is a doubt. It is a bug if you called `eval()` on that part, and `train()` undid that.
    """

    kind = "frozen-batch-norm"
    family = Family.STATE
    lesson = "08"
    needs = ("loop",)
    call_names = frozenset({"batch_norm"})

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        is_same_model = own.subject.split(".")[0] == other.subject
        return other.kind == "wrong-mode" and other.level == "doubt" and is_same_model

    def start(self) -> None:
        # The modules on which the user has called `train()` or `eval()`, with the latest line.
        self._train_lines, self._eval_lines = WeakIdKeyDictionary(), WeakIdKeyDictionary()

    def reset_look(self) -> None:
        self._drifts: dict[int, _Drift] = {}
        self._learning: set[int] = set()
        self._optimizers: set[OptimizerInfo] = set()
        self._depth = 0

    def optimizer_met(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        self._optimizers.add(info)

    @before("torch.nn:Module.train")
    def setting_mode(self, call: FunctionCall) -> None:
        if not self._depth:
            lines = self._train_lines if call.argument(1, "mode", True) else self._eval_lines
            lines[call.args[0]] = here()
        self._depth += 1

    @after("torch.nn:Module.train")
    def mode_set(self, call: FunctionCall) -> None:
        self._depth -= 1

    def torch_called(self, call: Call) -> None:
        layer = call.layers[-1] if call.layers else None
        if not isinstance(layer, torch_internals.BatchNorm) or not call.model or not call.results:
            return
        if call.results[0].requires_grad:
            self._learning.add(id(layer))
        elif layer.training and layer.affine and layer.track_running_stats and layer.momentum:
            if id(layer) not in self._drifts:
                norm = _size_of_weights(layer)
                self._drifts[id(layer)] = _Drift(
                    call.model, list(call.layers), layer.weight, call.place, norm
                )
            self._drifts[id(layer)].steps.add(self.observer.steps)

    def look_ended(self, program_ended: bool) -> None:
        by_model: dict[int, list[_Drift]] = {}
        # A network that an optimizer holds may only be waiting for its turn, as in a GAN.
        held = {id(t) for info in self._optimizers for t in info.tensors if t.requires_grad}
        for key, drift in self._drifts.items():
            weight = drift.weight
            # The weights of a moving average change, and its statistics should follow them.
            is_fixed = (
                id(weight) not in held and _size_of_weights(drift.layers[-1]) == drift.weight_norm
            )
            if is_fixed and key not in self._learning and len(drift.steps) >= FEWEST_STEPS:
                by_model.setdefault(id(drift.model.module), []).append(drift)
        for drifts in by_model.values():
            self.report(self._finding(drifts))

    def _finding(self, drifts: list[_Drift]) -> Finding:
        first = drifts[0]
        whole, layer = first.model.module, first.layers[-1]
        part = next((each for each in first.layers if not trainable(each)), None)
        # Without a frozen part, it is `no_grad()` that keeps the outermost layer fixed.
        name = first.model.name_of(first.layers[0] if part is None else part)
        trained_at = self._train_lines.get(whole)
        evaluated = [each for each in first.layers if each is not whole and not trainable(each)]
        undone = next(filter(None, map(self._eval_lines.get, evaluated)), None)
        saw = f"`{name}` is not being trained, but it is in training mode, so the running "
        saw += f"statistics of {count(len(drifts), 'batch norm')} change with every batch."
        fix = f"call `{name}.eval()` before training, and again after each `train()`."
        if trained_at and undone:
            saw += f" This line undoes the `eval()` at {undone}."
            fix = f"Call `{name}.eval()` straight after this line."
        else:
            fix = f"Unless the statistics should follow the new data, {fix}"
        weak_layer, norm = ref(layer), first.weight_norm

        def is_still_frozen() -> bool:
            alive: Any = weak_layer()
            return alive is None or _size_of_weights(alive) == norm

        return self.finding(
            bool(trained_at and undone),
            name,
            trained_at or first.place,
            saw=saw,
            why="`requires_grad_(False)` and `no_grad()` stop only the gradients. A batch norm "
            "updates its running statistics whenever it runs in training mode.",
            fix=fix,
            still_holds=is_still_frozen,
        )


def _size_of_weights(layer: nn.Module) -> float:
    """The bias starts at 0, so it shows a change that is lost in rounding beside a weight of 1."""
    return sum(map(magnitude, layer.parameters(recurse=False)))
