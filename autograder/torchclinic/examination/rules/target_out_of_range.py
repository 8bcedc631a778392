"""The rule for `target-out-of-range`."""

from contextlib import suppress

from torch import Tensor

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call, Crash
from torchclinic.examination.observe.loss_calls import (
    BCE,
    BCE_WITH_LOGITS,
    CLASS_LOSSES,
    LossCall,
    Operand,
    failed_loss,
    read_loss,
)
from torchclinic.examination.rule import Family, Rule
from torchclinic.words import count

NOISY_LABELS = 0.3  # Some GANs move their labels this far outside 0 to 1 on purpose.


class TargetOutOfRange(Rule):
    """A label is not one of the classes, or a target of a binary loss is outside 0 to 1.

    On the CPU, torch raises an error such as "Target 10 is out of bounds". On CUDA it says only
    "device-side assert triggered", often at a later line. `BCEWithLogitsLoss` raises nothing, and
    its loss turns negative. Negative soft labels are only a doubt, since they may be weights.
    """

    kind = "target-out-of-range"
    family = Family.LOSSES
    lesson = "09"
    needs = ("inputs",)
    explains_away = ("shape-mismatch",)
    call_names = CLASS_LOSSES | {BCE, BCE_WITH_LOGITS}

    def start(self) -> None:
        self.foreseen_error: Finding | None = None

    def torch_calling(self, call: Call) -> None:
        # On CUDA the call fails later, and leaves its operands unreadable, so look beforehand.
        if finding := self._check(read_loss(call)):
            self.report(finding)
            if finding.level == "bug" and call.name != BCE_WITH_LOGITS:
                self.foreseen_error = finding

    def crashed(self, crash: Crash) -> None:
        if self.foreseen_error:
            self.report(self.foreseen_error)
        elif (loss := failed_loss(crash)) and loss.name != BCE_WITH_LOGITS:
            finding = self._check(loss)
            if finding and finding.level == "bug":
                self.report(finding)

    def _check(self, loss: LossCall | None) -> Finding | None:
        if loss is None or loss.target.has_nan or loss.has_swapped_operands:
            return None
        if loss.name in (BCE, BCE_WITH_LOGITS):
            return self._check_binary(loss)
        if loss.target.tensor.is_floating_point():
            return self._check_soft_labels(loss) if loss.name == "cross_entropy" else None
        return self._check_labels(loss) if loss.name in CLASS_LOSSES else None

    def _check_labels(self, loss: LossCall) -> Finding | None:
        scores, target = loss.prediction.tensor, loss.target
        if scores.ndim < 2 or target.tensor.shape != scores.shape[:1] + scores.shape[2:]:
            return None
        kept = target.values[target.values != loss.options.get("ignore_index", -100)]
        labels, classes = Operand(kept), scores.shape[1]
        if not kept.numel() or labels.is_within(0, classes - 1):
            return None
        low, high = int(labels.low), int(labels.high)
        if set(kept.unique().tolist()) == {-1, 1}:
            fix = "Turn the labels -1 and 1 into 0 and 1, with `(labels > 0).long()`."
        elif low < 0 or (high == 255 and classes < 200):
            odd = low if low < 0 else high
            fix = (
                f"If {odd} marks what has no label, pass `ignore_index={odd}` to the loss. "
                "Otherwise number the classes from 0."
            )
        elif low >= 1 and high == classes > 1:
            fix = (
                "If your classes are numbered from 1, use `labels - 1`. Otherwise give the last "
                "layer one output for each class."
            )
        else:
            fix = (
                f"Give the last layer one output for each class, which is at least {high + 1}. If "
                "the numbers of the classes have gaps, renumber the whole data set's labels from "
                "0, as `unique(return_inverse=True)` does."
            )
        return self.finding(
            True,
            "",
            loss.place,
            saw=f"`{loss.name}` was given labels from {low} to {high}, but only "
            f"{count(classes, 'score')} for each sample.",
            why=f"A label is an index into the scores, so it must lie from 0 to {classes - 1}.",
            fix=fix,
        )

    def _check_binary(self, loss: LossCall) -> Finding | None:
        target, rounding = loss.target, 0 if loss.name == BCE else 1e-2
        weight = loss.options.get("weight")  # A weight of 0 leaves a target out.
        if loss.name != BCE and isinstance(weight, Tensor):
            with suppress(RuntimeError):  # Torch itself will refuse a weight that does not fit.
                target = Operand(target.values.masked_select(weight != 0))
        if not target.tensor.numel() or target.is_within(-rounding, 1 + rounding):
            return None
        distinct = set(target.values.unique()[:4].tolist())
        is_unreduced = loss.name != BCE and loss.options.get("reduction") == "none"
        # A mask of 0 and 255, and labels of 1 and 2, have their odd value in place of a class.
        has_marker = {0, 1} <= distinct or (target.low < 0 and distinct != {-1, 1})
        if is_unreduced and len(distinct - {0, 1}) == 1 and has_marker:
            return None  # One odd value marks missing labels, which are masked afterwards.
        if distinct <= {-1, 1}:
            fix = "Turn the labels -1 and 1 into 0 and 1, with `(labels > 0).float()`."
        elif target.low >= 0 and 100 < target.high <= 255:
            fix = "If the targets are pixels or a mask, divide them by 255: `target / 255`."
        else:
            fix = (
                "Scale the targets to lie from 0 to 1, and do not standardise them. For more than "
                "two classes use `cross_entropy`, and for other numbers use `mse_loss`."
            )
        may_be_meant = is_unreduced or target.is_within(-NOISY_LABELS, 1 + NOISY_LABELS)
        return self.finding(
            loss.name == BCE or not may_be_meant,
            "",
            loss.place,
            saw=f"`{loss.name}` was given targets {target.span}.",
            why="Each target is the probability of the positive class, so it must lie from 0 to 1. "
            "Outside that range the loss has no minimum.",
            fix=fix,
        )

    def _check_soft_labels(self, loss: LossCall) -> Finding | None:
        target = loss.target
        is_dense = bool((target.values != 0).all())  # A policy gradient weights one-hot labels.
        if target.tensor.shape != loss.prediction.tensor.shape or target.low >= 0 or not is_dense:
            return None
        return self.finding(
            False,
            "",
            loss.place,
            saw=f"`cross_entropy` was given soft labels {target.span}.",
            why="Soft labels are probabilities. With negative values the loss has no minimum.",
            fix="If the targets are a teacher's raw scores, apply `softmax` over the classes to "
            "them. If they are quantities to predict, use `mse_loss`.",
        )
