"""The rule for `double-softmax`."""

from functools import partial
from typing import NamedTuple

from torch import Tensor

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.graph import Node, Stamp, Trails, operation, sources, stamp_on
from torchclinic.examination.observe.loss_calls import REARRANGING, Operand
from torchclinic.examination.rule import Family, Rule

# The calls that take raw scores, with the activation that each applies to them.
_APPLIES = {
    **dict.fromkeys(("cross_entropy", "log_softmax", "logsumexp", "gumbel_softmax"), "softmax"),
    **dict.fromkeys(("binary_cross_entropy_with_logits", "logsigmoid", "log_sigmoid"), "sigmoid"),
    **dict.fromkeys(("multilabel_soft_margin_loss", "softplus", "sigmoid", "expit"), "sigmoid"),
    **{"softmax": "softmax", "tanh": "tanh", "exp": "exp"},
}
_SOMETIMES_MEANT = ("softplus", "exp", "tanh")
_RANGES = {"softmax": "0 and 1", "sigmoid": "0 and 1", "tanh": "-1 and 1"}
_KEEPS_VALUES = REARRANGING | {"Gather", "Clamp"}
_BEFORE_EXP = {"Neg", "Abs"}  # as in a hand-written sigmoid or softplus
MOST_NODES_BETWEEN = 10


class _Activation(NamedTuple):
    """The first of the two activations."""

    name: str
    stamp: Stamp | None
    is_direct: bool  # whether its values reach the second without being scaled or shifted


class DoubleSoftmax(Rule):
    """A softmax, a sigmoid or a tanh is applied twice.

    `CrossEntropyLoss` and `BCEWithLogitsLoss` apply their own, so the model must give them raw
    scores. Otherwise the model learns slowly, and its loss stalls well above zero even when every
    prediction is right. The finding is a doubt if the first activation is a tanh, or if the two
    differ and the second is not part of a loss.
    """

    kind = "double-softmax"
    family = Family.LOSSES
    lesson = "09"
    needs = ("inputs",)

    def start(self) -> None:
        # Where each first activation was reported, by the activation and the finding's level.
        self._reported_at: dict[tuple[object, str], str] = {}

    def reset_look(self) -> None:
        self.trails = Trails()

    def torch_called(self, call: Call) -> None:
        self.trails.carry(call.given, call.results)
        if call.name not in _APPLIES or not call.given or not call.results:
            return
        stamp = stamp_on(call.results[0].grad_fn)
        if stamp and call.name in _RANGES and call.layers and not call.layers[-1]._modules:
            stamp.layer = call.layer
        self._check(call)

    def _report_once(self, first: _Activation, finding: Finding) -> None:
        """One activation is one mistake, however many losses are given its result."""
        origin = first.stamp and (first.stamp.layer or first.stamp.place)
        key = origin or finding.where, finding.level
        if self._reported_at.setdefault(key, finding.where) == finding.where:
            self.report(finding)

    def _check(self, call: Call) -> None:
        scores, second = call.given[0], _APPLIES[call.name]
        node = scores.grad_fn
        if scores.requires_grad and Operand(scores).made_by in ("", "AccumulateGrad"):
            return  # A parameter may start with any values.
        if node and scores is call.results[0]:  # The call worked in place.
            node = sources(node)[0]
        is_loss = "entropy" in call.name or "loss" in call.name
        dim = 1 if is_loss else call.argument(1, "dim", -1)
        sums_to_one = second in ("softmax", "exp") and _are_probabilities(scores, dim)
        first = _activation_behind(node, second) if node else None
        if first and not first.is_direct and not _could_be_scaled_probabilities(scores, second):
            return
        if first is None and sums_to_one:
            first = _Activation("softmax", stamp_on(node), is_direct=False)
        if first is None:
            return
        if first.name == "tanh" and call.name in ("softmax", "exp", "softplus"):
            return  # Attention bounds its scores with tanh, and so do flows their scales.
        is_repeat = first.is_direct and first.name == second
        if is_repeat and second == "softmax" and not sums_to_one and not is_loss:
            return  # The two softmaxes run along different dimensions.
        is_bug = first.name != "tanh" and (is_loss or is_repeat) and bool(node)
        finding = self._finding(call, first, is_bug and call.name not in _SOMETIMES_MEANT)
        self.trails.if_used(call.results[0], partial(self._report_once, first, finding), call.place)

    def _finding(self, call: Call, first: _Activation, is_bug: bool) -> Finding:
        name, stamp, second = first.name, first.stamp, _APPLIES[call.name]
        origin = ""
        if stamp and stamp.layer:
            origin = f" in `{stamp.layer}`"
        elif stamp and stamp.place and stamp.place != call.place:
            origin = f" at {stamp.place} (`{stamp.place.code}`)"
        return self.finding(
            is_bug,
            stamp.layer if stamp else "",
            call.place,
            saw=f"The result of a {name}{origin} goes into `{call.name}`"
            + ("." if second == call.name else f", which applies a {second} of its own."),
            why=f"`{call.name}` expects raw scores of any size. These lie between {_RANGES[name]}, "
            "so the result can never be confident: the loss stalls above zero, and the gradients "
            "are weak.",
            fix=f"Remove the first {name} (`nn.{name.title()}` or `.{name}(...)`), and pass on the "
            "raw scores. Apply it only where you need its values, such as when you predict.",
        )


def _activation_behind(
    node: Node, second: str, is_direct: bool = True, most_nodes: int = MOST_NODES_BETWEEN
) -> _Activation | None:
    """Return the activation that computed a node's values, if little was done to them since."""
    for nodes_left in reversed(range(most_nodes)):
        name, inputs = operation(node), sources(node)
        activation = "sigmoid" if _is_written_out_sigmoid(node) else name.lower()
        if activation in _RANGES:
            # A scaled sigmoid or tanh is a score with a range of the user's choosing.
            is_score = not is_direct and activation != "softmax"
            return None if is_score else _Activation(activation, stamp_on(node), is_direct)
        if name in ("Cat", "Stack"):
            # A detector joins squashed positions with raw scores, and its loss parts them again.
            parts = (_activation_behind(part, second, is_direct, nodes_left) for part in inputs)
            first = next(parts, None)
            return first if first and all(p and p.name == first.name for p in parts) else None
        is_scaled = name in ("Mul", "Div") and len(inputs) == 1
        is_shifted = name == "Sub" and {operation(other) for other in inputs[1:]} <= {"Max", "Amax"}
        if is_scaled or is_shifted:
            is_direct = False
        elif name not in _KEEPS_VALUES and not (name in _BEFORE_EXP and second != "tanh"):
            return None
        if not inputs:
            return None
        node = inputs[0]
    return None


def _could_be_scaled_probabilities(scores: Tensor, second: str) -> bool:
    """A temperature or a shift by the maximum leaves one sign. Weighted data has both signs."""
    return second in ("softmax", "exp") and not ((scores < 0).any() and (scores > 0).any())


def _is_written_out_sigmoid(node: Node) -> bool:
    steps: list[str] = []
    while len(steps) < 4 and len(inputs := sources(node)) == 1:
        steps.append(operation(node))
        node = inputs[0]
    return (steps[1:] if steps[:1] == ["Mul"] else steps[:3]) == ["Reciprocal", "Add", "Exp"]


def _are_probabilities(scores: Tensor, dim: object) -> bool:
    values = scores.detach()
    axis = dim if isinstance(dim, int) and -values.ndim <= dim < values.ndim else -1
    if values.is_complex() or not values.ndim or not values.numel() or values.shape[axis] < 2:
        return False
    if not (0 <= values.min() < values.max() and ((values > 0) & (values < 1)).any()):
        return False
    totals = values.float().sum(axis)
    # Probabilities that were divided by a temperature still have the same sum in every row.
    may_be_scaled = not scores.requires_grad and totals.numel() > 3
    return bool(((totals / (totals.max() if may_be_scaled else 1) - 1).abs() < 1e-4).all())
