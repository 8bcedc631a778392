"""The rule for `fixed-random-weight`."""

from functools import partial

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.graph import leaves, stamp, walk
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.torch_internals import base_of

_DRAWS = frozenset({"rand", "randn", "normal", "uniform"})
_SCALING = frozenset({"mul", "div", "to", "cuda", "float"})
_WEIGHING = frozenset({"matmul", "mm", "bmm", "linear", "einsum", "conv1d", "conv2d", "add", "mul"})


class FixedRandomWeight(Rule):
    """A layer uses a random tensor like a weight, but the tensor is not a parameter.

    There is no error. The tensor keeps its random values, so the model learns less than it could,
    and a checkpoint leaves the tensor out. It is a doubt, because a random projection may be meant
    to stay fixed. A buffer is not reported, and nor is a projection of the model's raw input.
    """

    kind = "fixed-random-weight"
    family = Family.MODEL
    lesson = "03"
    needs = ("loop",)
    is_symptom = True
    call_names = _DRAWS | _SCALING | _WEIGHING

    def reset_look(self) -> None:
        self._drawn_at = WeakIdKeyDictionary()

    def torch_called(self, call: Call) -> None:
        if not call.results:
            return
        result = call.results[0]
        if not call.layers:
            if call.name in _DRAWS:
                self._drawn_at[result] = call.place
            elif call.name in _SCALING and call.given and call.given[0] in self._drawn_at:
                self._drawn_at[result] = self._drawn_at[call.given[0]]
        elif call.name in _WEIGHING and (mark := stamp(result, call.name, call.place)):
            for tensor in map(base_of, call.given):
                if tensor in self._drawn_at and not tensor.requires_grad:
                    layer, place = call.layers[-1], self._drawn_at.pop(tensor)
                    if (name := _attribute_for(layer, tensor)) and _depends_on_weights(result):
                        mark.if_used.append(partial(self._judge, layer, name, id(tensor), place))

    def _judge(self, layer: nn.Module, name: str, key: int, place: Place | None) -> None:
        subject = f"{type(layer).__name__}.{name}"
        self.report(
            self.finding(
                False,
                subject,
                place,
                saw=f"`{subject}` is random and is used like a weight, but is a plain tensor.",
                why="Only parameters get gradients and reach the optimizer, so this tensor keeps "
                "its random values. `state_dict()` leaves it out too.",
                fix="Wrap the tensor in `nn.Parameter`. If it is meant to stay fixed, say so with "
                "`register_buffer`.",
                # A hidden state is replaced as the model runs.
                still_holds=lambda: id(vars(layer).get(name)) == key,
            )
        )


def _depends_on_weights(result: Tensor) -> bool:
    """Raw input has a graph too, if the loop differentiates the model with respect to it."""
    nodes = (node for node, _ in walk([result.grad_fn]))
    return any(isinstance(leaf, nn.Parameter) for leaf in leaves(nodes))


def _attribute_for(layer: nn.Module, tensor: Tensor) -> str:
    return next((name for name, value in vars(layer).items() if value is tensor), "")
