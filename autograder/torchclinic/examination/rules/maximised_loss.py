"""The rule for `maximised-loss`."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.events import Backward, Call, Forward, Model, OptimizerInfo
from torchclinic.examination.observe.graph import Node, operation, sources
from torchclinic.examination.observe.loss_calls import (
    CLASS_LOSSES,
    DISTANCE_LOSSES,
    PROBABILITY_LOSSES,
    REARRANGING,
    Operand,
)
from torchclinic.examination.observe.non_finite_origins import is_finite
from torchclinic.examination.observe.progress import Progress
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place

_LOSSES = DISTANCE_LOSSES | PROBABILITY_LOSSES
_ERRORS = frozenset({"square", "pow", "abs"})
_LOGS = frozenset({"log_softmax", "logsigmoid", "log_sigmoid", "log"})
_KEEP_DIRECTION = frozenset(
    {"mean", "sum", "sqrt", "view", "reshape", "flatten", "squeeze", "float", "getitem", "gather"}
    | {"log", "log10"}
)
_ARITHMETIC = frozenset({"neg", "add", "sub", "mul", "div"})
ENOUGH_PASSES = 8


@dataclass(frozen=True)
class _Measure:
    """What a tensor says about the model's fit."""

    source: str  # in words
    lower_is_better: bool
    place: Place | None  # the line of the last minus sign, or else of the last arithmetic
    is_certain: bool = True
    is_negated: bool = False
    is_likelihood: bool = False  # If so, a number that multiplies it may be a reward.
    factor: float = 1.0  # the numbers that multiply it, which change between passes if rewards do

    def negated(self, place: Place | None) -> "_Measure":
        return replace(self, lower_is_better=not self.lower_is_better, place=place, is_negated=True)


class MaximisedLoss(Rule):
    """The loss has the wrong sign, so training makes the model worse.

    A minus sign is missing from a hand-written cross-entropy, or stands before an error. The
    number that is printed is negative and keeps falling, while the accuracy gets worse. Nothing is
    reported if the program has a second loss, as GANs and adversarial training do, or if rewards
    weight the loss. Raising a loss on data that the model already fits is taken for unlearning, and
    is not reported either. It is only a doubt if a cosine similarity is minimised, or if a part of
    the model is in evaluation mode, as the victim of an attack is.
    """

    kind = "maximised-loss"
    family = Family.LEARNING
    lesson = "09"
    needs = ("loop",)
    explains_away = ("non-finite",)
    call_names = _LOSSES | _ERRORS | _LOGS | _KEEP_DIRECTION | _ARITHMETIC
    call_names |= {"cosine_similarity", "multinomial"}

    def start(self) -> None:
        self.progress = self.use(Progress)
        self.measure: _Measure | None = None
        self.stepper: OptimizerInfo | None = None
        self.passes = 0
        self.passes_after_sampling: set[int] = set()
        self.stepped_weights: set[int] = set()
        self.checked_models: set[int] = set()
        self.is_ruled_out = self.trains_a_model = self.may_be_an_attack = False

    def reset_look(self) -> None:
        self.measures = WeakIdKeyDictionary()

    def torch_called(self, call: Call) -> None:
        if call.name == "multinomial" and call.given and call.given[0].requires_grad:
            self.passes_after_sampling.add(self.passes)
        if self.is_ruled_out or not call.results or not call.results[0].requires_grad:
            return
        result = call.results[0]
        # Only the first pass can tell, since a bad model fits a small batch now and then.
        if not self.passes and _fits_already(call):
            return  # Raising the loss of a model that is already good is unlearning.
        if measure := self._follow(call) or _new_measure(call):
            self.measures[result] = measure
        else:
            self.measures.pop(result, None)

    def _follow(self, call: Call) -> _Measure | None:
        """Return the measure of a call's result, if that surely rises or falls with its input's."""
        learned = [tensor for tensor in call.given if tensor.requires_grad]
        measures = [self.measures.get(tensor) for tensor in learned]
        if not measures or None in measures or call.name not in _KEEP_DIRECTION | _ARITHMETIC:
            return None
        measure = measures[0]
        if not measure.is_negated:
            measure = replace(measure, place=call.place)
        if call.name in _KEEP_DIRECTION:
            return measure
        if call.name == "neg" or operation(call.results[0].grad_fn) == "Rsub":
            return measure.negated(call.place)
        if call.name in ("add", "sub"):
            if call.name == "sub" and learned[-1] is call.argument(1, "other"):
                measures[-1] = measures[-1].negated(call.place)
            return measures[0] if len({m.lower_is_better for m in measures}) == 1 else None
        factor = next((a for a in call.args[:2] if a is not learned[0]), None)
        if len(learned) > 1 or (call.name == "div" and learned[0] is not call.args[0]):
            return None
        if isinstance(factor, Real):
            if call.name == "mul":
                if measure.is_likelihood and abs(float(factor)) != 1:
                    return None
                measure = replace(measure, factor=measure.factor * float(factor))
            return measure.negated(call.place) if factor < 0 else measure
        return measures[0] if isinstance(factor, Tensor) and _only_selects(factor) else None

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        is_due = self.stepper and forward.with_graph and not self.is_ruled_out
        if is_due and id(model.module) not in self.checked_models:
            self.checked_models.add(id(model.module))
            if weights := set(map(id, model.module.parameters())):
                is_trained = not weights.isdisjoint(self.stepped_weights)
                self.trains_a_model |= is_trained
                # A loss that is raised through a fixed model is an attack on that model.
                self.is_ruled_out |= not is_trained
                self.may_be_an_attack |= not all(each.training for each in model.module.modules())

    def before_backward(self, backward: Backward) -> None:
        if self.is_ruled_out or not all(map(is_finite, backward.losses)):
            return
        measure = self.measures.get(backward.losses[0]) if backward.losses else None
        self.is_ruled_out |= measure is None or (self.measure or measure) != measure
        self.measure, self.passes = measure, self.passes + 1

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        self.is_ruled_out |= (self.stepper or info) is not info
        if self.stepper is None:
            self.stepper, self.stepped_weights = info, set(map(id, info.tensors))

    def run_ended(self) -> None:
        measure, info = self.measure, self.stepper
        if self.is_ruled_out or not measure or not info or not self.trains_a_model:
            return
        if 2 * len(self.passes_after_sampling) > self.passes:
            return  # A policy samples its actions for each pass, and its costs may be 0 or 1.
        maximises = {bool(group.get("maximize")) for group in info.param_groups}
        if maximises != {measure.lower_is_better} or len(self.progress.losses) != 1:
            return
        (history,) = self.progress.losses.values()
        if self.passes < ENOUGH_PASSES or not history.finite:
            return
        first, last = history.finite[0], history.recent
        if (last > first) != measure.lower_is_better:
            return  # The loop must be reversing the gradients in some way of its own.
        course = f"The loss went from {first:.3g} to about {last:.3g}"
        if measure.lower_is_better:
            place, fix = info.place, "Remove `maximize=True`."
            saw = f"The loss is made from {measure.source}, and {info.label} maximises it."
        else:
            place, fix = measure.place, "Change the sign of the `loss` before `backward()`."
            saw = f"The loss is made from {measure.source}, and is lower when the fit is worse."
        finding = self.finding(
            measure.is_certain and not self.may_be_an_attack and abs(last) > 1.5 * abs(first),
            "",
            place,
            saw=f"{saw} {course}.",
            why="The optimizer follows the sign that it is given, so each step takes the "
            "predictions further from the targets.",
            fix=fix,
            evidence=self.progress.evidence("Training makes the fit worse"),
        )
        self.report(finding)


def _new_measure(call: Call) -> _Measure | None:
    if not call.given or not call.given[0].numel():
        return None
    first = Operand(call.given[0])
    # Two outputs that are both learned may be pushed apart on purpose.
    has_fixed_target = sum(tensor.requires_grad for tensor in call.given) == 1
    if call.name in _LOSSES and has_fixed_target:
        return _Measure(f"`{call.name}`", True, call.place, is_likelihood=call.name in CLASS_LOSSES)
    if call.name in _ERRORS and operation(first.tensor.grad_fn) == "Sub":
        is_even = call.name != "pow" or (isinstance(call.args[-1], Real) and call.args[-1] == 2)
        if is_even and len(sources(first.tensor.grad_fn)) == 1:
            return _Measure("the size of an error", True, call.place)
    if call.name in _LOGS and (call.name != "log" or _is_probability(first.tensor.grad_fn)):
        return _Measure("log-probabilities", False, call.place, is_likelihood=True)
    if call.name == "cosine_similarity" and has_fixed_target:
        return _Measure("a cosine similarity", False, call.place, is_certain=False)
    return None


def _fits_already(call: Call) -> bool:
    """Whether a loss, written by hand or not, is less than half that of a guess."""
    if len(call.given) < 2 or not call.given[0].numel() or not call.given[0].ndim:
        return False
    if call.name in ("gather", "getitem") and Operand(call.given[0]).made_by == "LogSoftmax":
        return bool(-call.results[0].detach().mean() < math.log(call.given[0].shape[-1]) / 2)
    if call.name not in _LOSSES - {"kl_div"}:
        return False
    output, target = (tensor.detach() for tensor in call.given[:2])
    if call.name in DISTANCE_LOSSES:
        return target.numel() > 1 and bool(
            (output - target).square().mean() < target.float().var() / 2
        )
    is_binary = call.name not in CLASS_LOSSES
    classes = 2 if is_binary else output.shape[min(1, output.ndim - 1)]
    terms = (
        output.numel() // (1 if is_binary else classes)
        if call.kwargs.get("reduction") == "sum"
        else 1
    )
    return bool(call.results[0].detach().mean() / terms < math.log(classes) / 2)


def _is_probability(node: Node) -> bool:
    """Whether a node is a softmax or a sigmoid, perhaps as in `1 - p + eps`."""
    while operation(node) in REARRANGING | {"Add", "Rsub", "Clamp", "Gather"}:
        if len(sources(node)) != 1:
            return False
        node = sources(node)[0]
    return operation(node) in ("Softmax", "Sigmoid")


def _only_selects(factor: Tensor) -> bool:
    """Whether a factor is a mask, one-hot labels or a gradient scale, and not a reward."""
    if not factor.numel() or factor.is_complex():
        return False
    operand = Operand(factor)
    return operand.is_binary or (factor.ndim == 0 and operand.low >= 2**10)
