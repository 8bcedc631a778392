"""The rule for `bounded-output`."""

import math
from collections import Counter
from functools import partial

from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.loss_calls import (
    BCE_WITH_LOGITS,
    DISTANCE_LOSSES,
    LossCall,
    Operand,
    read_loss,
    when_it_counts,
)
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place

# For each activation, by autograd's name: its name in `nn`, and the range of its results.
_ACTIVATIONS = {
    "Relu": ("ReLU", 0, math.inf),
    "Sigmoid": ("Sigmoid", 0, 1),
    "Softmax": ("Softmax", 0, 1),
    "Tanh": ("Tanh", -1, 1),
}
_SIZES = frozenset({"pow", "square", "abs", "mul", "norm", "linalg_norm", "linalg_vector_norm"})
_CARRYING = frozenset({"div", "view", "reshape", "squeeze", "flatten"})
MARGIN = 0.25  # Noise may take a target this far out of range.
DOUBTFUL_SHARE, CERTAIN_SHARE, ENOUGH_TARGETS = 0.15, 0.3, 16


class BoundedOutput(Rule):
    """The model's last activation keeps its output from the values that the loss needs.

    A sigmoid cannot reach a target of 5, and a ReLU cannot reach a negative target or give a
    negative logit. The loss stalls far above zero, and many predictions are equal. A ReLU before
    `CrossEntropyLoss` is only a doubt, because such a model often learns some of the classes.
    """

    kind = "bounded-output"
    family = Family.LOSSES
    lesson = "09"
    needs = ("inputs",)
    call_names = DISTANCE_LOSSES | _SIZES | _CARRYING | {"cross_entropy", BCE_WITH_LOGITS, "sub"}

    def start(self) -> None:
        self.targets: Counter[Place | None] = Counter()
        self.unreachable: Counter[Place | None] = Counter()

    def reset_look(self) -> None:
        self._differences = WeakIdKeyDictionary()  # the finding for each that may be an error

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        consequences = ("dead-layer", "no-gradient", "constant-output")
        return other.kind in consequences and other.level == "doubt"

    def torch_called(self, call: Call) -> None:
        if call.name in _SIZES | _CARRYING:
            # A difference is a hand-written loss only if its size is taken.
            if call.given and (finding := self._differences.get(call.given[0])):
                if call.name in _SIZES:
                    when_it_counts(call, partial(self.report, finding))
                elif call.results:
                    self._differences[call.results[0]] = finding
            return
        # Inside a model, a subtraction is not a hand-written loss.
        loss = None if call.name == "sub" and call.model else read_loss(call)
        if loss is None:
            return
        output, target = loss.prediction, loss.target
        if call.name in DISTANCE_LOSSES | {"sub"}:
            if target.tensor.requires_grad:
                output, target = target, output
            is_pair = output.tensor.shape == target.tensor.shape and not target.tensor.requires_grad
            if is_pair and output.made_by in _ACTIVATIONS:
                self._check_targets(call, output, target)
        elif output.made_by == "Relu":
            when_it_counts(call, partial(self.report, self._clipped_logits(loss)))

    def _check_targets(self, call: Call, output: Operand, target: Operand) -> None:
        name, low, high = _ACTIVATIONS[output.made_by]
        outside = (target.values < low - MARGIN) | (target.values > high + MARGIN)
        self.targets[call.place] += outside.numel()
        self.unreachable[call.place] += int(outside.sum())
        share = self.unreachable[call.place] / self.targets[call.place]
        is_masked = call.kwargs.get("reduction") == "none" or call.name == "sub"
        # One repeated value, such as -1, marks missing targets, which are masked afterwards.
        if is_masked and len(target.values[outside].unique()) < 2:
            return
        if share < DOUBTFUL_SHARE or self.targets[call.place] < ENOUGH_TARGETS:
            return
        bounds = "never negative" if high == math.inf else f"always from {low} to {high}"
        finding = self.finding(
            share >= CERTAIN_SHARE and not is_masked,
            "",
            call.place,
            saw=f"The output comes from a {name}{_origin(output, call.place)}, so it is {bounds}. "
            f"The targets go {target.span}, and {share:.0%} of them are well out of its reach.",
            why="No weights can fit those targets, and the activation has almost no gradient at "
            "the end of its range.",
            fix=f"Remove the last `{name}`, or scale the targets into its range.",
        )
        if call.name == "sub":
            self._differences[call.results[0]] = finding
        else:
            when_it_counts(call, partial(self.report, finding))

    def _clipped_logits(self, loss: LossCall) -> Finding:
        is_binary = loss.name == BCE_WITH_LOGITS
        why = "A class whose score is cut off at 0 gets no gradient, and may never be learned."
        if is_binary:
            why = "A score of 0 means a probability of 0.5, so the model can never answer no."
        return self.finding(
            is_binary,
            "",
            loss.place,
            saw=f"The scores that go into `{loss.name}` come from a "
            f"ReLU{_origin(loss.prediction, loss.place)}, so they are never negative.",
            why=why,
            fix="Remove the `ReLU` after the last layer, and give the loss the raw scores.",
        )


def _origin(output: Operand, loss_place: Place | None) -> str:
    return f" at {output.made_at}" if output.made_at not in (None, loss_place) else ""
