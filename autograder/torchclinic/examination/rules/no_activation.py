"""The rule for `no-activation`."""

from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic import torch_internals
from torchclinic.examination.observe.events import Call, Forward, Model
from torchclinic.examination.observe.layer_places import LayerPlaces
from torchclinic.examination.observe.predictions import MOVING
from torchclinic.examination.observe.progress import Progress
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place

ENOUGH_STEPS = 20
_FINAL = {"sigmoid", "softmax", "log_softmax"}


class _Chain(NamedTuple):
    """The linear layers that alone have made a tensor."""

    widths: tuple[int, ...]
    place: Place | None  # of the last layer
    is_open: bool  # False after a function that may end a model, such as a softmax


class NoActivation(Rule):
    """The model is a stack of linear layers with no activation between them.

    Such a stack can learn no more than a single linear layer, so the loss stalls on any task that
    is not linear. It is a doubt. A stack that narrows in the middle, as a low-rank model does, is
    not reported, and nor is a model whose loss falls to less than half.
    """

    kind = "no-activation"
    family = Family.MODEL
    lesson = "09"
    needs = ("loop",)
    is_symptom = True
    call_names = MOVING | _FINAL | {"linear", "dropout"}

    def start(self) -> None:
        self.progress, self.layer_places = self.use(Progress), self.use(LayerPlaces)
        self._stacks: dict[str, tuple[int, Place | None]] = {}  # by the model's name

    def reset_look(self) -> None:
        self._chains = WeakIdKeyDictionary()  # with the tensor's count of writes at that time

    def _chain_of(self, tensor: Tensor) -> _Chain | None:
        # An activation that works in place returns the very tensor that it was given.
        chain, writes = self._chains.get(tensor, (None, 0))
        return chain if chain and writes == torch_internals.writes_to(tensor) else None

    def torch_called(self, call: Call) -> None:
        if not call.model or not call.given or not call.results:
            return
        chain, result = self._chain_of(call.given[0]), call.results[0]
        if call.name != "linear":
            chain = chain._replace(is_open=False) if chain and call.name in _FINAL else chain
        elif call.given[0].requires_grad and not (chain and chain.is_open):
            return
        else:
            widths = chain.widths if chain and chain.is_open else (call.given[0].shape[-1],)
            place = call.place
            if isinstance(call.model.module, nn.Sequential):  # It has no `forward` to change.
                place = self.layer_places.place_of(call.layers[-1], call.model) or place
            chain = _Chain((*widths, *result.shape[-1:]), place, is_open=True)
        if chain and not result.is_inference():
            self._chains[result] = chain, torch_internals.writes_to(result)

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        is_trained = part is model.module and isinstance(output, Tensor) and output.requires_grad
        if is_trained and (chain := self._chain_of(output)):
            (first, *hidden, last), place, _ = chain
            if hidden and min(hidden) >= min(first, last):
                self._stacks[model.name] = len(hidden) + 1, place

    def run_ended(self) -> None:
        losses = [history for history in self.progress.losses.values() if history.finite]
        if len(losses) != 1 or self.observer.steps < ENOUGH_STEPS:
            return
        if losses[0].recent < losses[0].finite[0] / 2:
            return
        for name, (layers, place) in self._stacks.items():
            self.report(
                self.finding(
                    False,
                    name,
                    place,
                    saw=f"`{name}` runs {layers} linear layers with no activation between them, "
                    "and its loss has not fallen to half.",
                    why="Linear layers in a row add up to one linear layer.",
                    fix="Put an activation, such as `nn.ReLU()`, after each layer but the last.",
                )
            )
