"""The rule for `wrong-loss-input`."""

from dataclasses import replace
from functools import partial

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call, Crash
from torchclinic.examination.observe.loss_calls import (
    BCE,
    LossCall,
    failed_loss,
    read_loss,
    when_it_counts,
)
from torchclinic.examination.rule import Family, Rule

ROUNDING = 1e-2  # `log(p + eps)` may be a little above 0.
# What these operations return is certainly not a logarithm. "" stands for evaluation.
_NOT_LOGS = ("", "Addmm", "Mm", "Convolution", "Softmax", "Sigmoid", "Relu", "Tanh")


class WrongLossInput(Rule):
    """A loss is given logits, probabilities or log-probabilities, but expects another of the three.

    `NLLLoss` and `KLDivLoss` expect log-probabilities. With other values the loss turns negative,
    and often falls without end. `BCELoss` expects probabilities, and raises an error on logits,
    which are a model's raw scores. The finding is only a doubt if the loss is not reduced, if your
    own arithmetic made the values, or if you also take a `logsumexp`, because `nll_loss` can serve
    to pick out values.
    """

    kind = "wrong-loss-input"
    family = Family.LOSSES
    lesson = "09"
    needs = ("inputs",)
    explains_away = ("shape-mismatch", "non-finite")
    call_names = frozenset({"nll_loss", "kl_div", BCE, "logsumexp"})

    def start(self) -> None:
        self.foreseen_error: Finding | None = None
        self.takes_logsumexp = False

    def torch_calling(self, call: Call) -> None:
        # On CUDA, `BCELoss` fails later and leaves its operands unreadable, so look beforehand.
        if call.name == BCE and (finding := self._check_bce(read_loss(call))):
            self.foreseen_error = finding
            self.report(finding)

    def crashed(self, crash: Crash) -> None:
        if finding := self.foreseen_error or self._check_bce(failed_loss(crash)):
            self.report(finding)

    def torch_called(self, call: Call) -> None:
        self.takes_logsumexp |= call.name == "logsumexp" and not call.layers
        loss = None if call.name in (BCE, "logsumexp") else read_loss(call)
        if loss is None or loss.has_swapped_operands:
            return
        if finding := self._check_logs(loss) or self._check_kl_target(loss):
            when_it_counts(call, partial(self._report_loss, finding, call.name))

    def _report_loss(self, finding: Finding, name: str) -> None:
        # `nll_loss` of the raw scores, plus their `logsumexp`, is a cross-entropy written out.
        is_written_out = name == "nll_loss" and self.takes_logsumexp
        self.report(replace(finding, level="doubt") if is_written_out else finding)

    def _check_bce(self, loss: LossCall | None) -> Finding | None:
        if loss is None or loss.name != BCE or loss.has_swapped_operands:
            return None
        prediction = loss.prediction
        if prediction.has_nan or prediction.is_within(0, 1):
            return None
        fix = (
            "Give the raw scores to `nn.BCEWithLogitsLoss` or `binary_cross_entropy_with_logits`, "
            "which apply the sigmoid themselves."
        )
        if prediction.is_within(-1e-4, 1 + 1e-4):
            fix = "Rounding has taken the values out of range, so add `.clamp(0, 1)`."
        elif prediction.made_by in ("Tanh", "Relu", "LogSoftmax"):
            fix += " Remove the model's last activation."
        return self.finding(
            True,
            "",
            loss.place,
            saw=f"`{BCE}` was given predictions {prediction.span}.",
            why="This loss takes probabilities, which lie between 0 and 1.",
            fix=fix,
        )

    def _check_logs(self, loss: LossCall) -> Finding | None:
        prediction = loss.prediction
        if not prediction.high > ROUNDING:
            return None
        are_counts = loss.name == "kl_div" and loss.target.low >= 0 and loss.target.high >= 2
        if are_counts and prediction.made_by in ("Log", ""):
            return None  # The generalised divergence takes the logarithms of rates above 1.
        are_probabilities = prediction.is_within(0, 1)
        is_reduced = loss.options.get("reduction") != "none" or loss.name == "kl_div"
        if are_probabilities and not is_reduced:
            return None  # A focal loss picks out each label's probability in this way.
        if are_probabilities:
            fix = "Replace the last softmax or sigmoid with `log_softmax` over the classes."
        elif loss.name == "nll_loss":
            fix = "Use `cross_entropy` or `nn.CrossEntropyLoss`, which take raw scores."
        else:
            fix = "Apply `log_softmax` over the classes to the first argument."
        return self.finding(
            is_reduced and prediction.made_by in _NOT_LOGS,
            "",
            loss.place,
            saw=f"`{loss.name}` was given values {prediction.span}, which look like "
            f"{'probabilities' if are_probabilities else 'raw scores'}.",
            why="This loss takes log-probabilities, which are never above 0. It takes no logarithm "
            "itself, so its value and its gradients are not those that you meant.",
            fix=fix,
        )

    def _check_kl_target(self, loss: LossCall) -> Finding | None:
        if loss.name != "kl_div":
            return None
        target, expects_logs = loss.target, bool(loss.options.get("log_target"))
        if not (target.high > ROUNDING if expects_logs else target.low < -ROUNDING):
            return None
        if expects_logs and target.is_within(0, 1):
            fix = "The target holds probabilities, so remove `log_target=True`."
        elif target.high <= ROUNDING:
            fix = "The target holds log-probabilities, so pass `log_target=True`."
        else:
            fix = f"Apply `{'log_' * expects_logs}softmax` over the classes to the target."
        return self.finding(
            True,
            "",
            loss.place,
            saw=f"`kl_div` was given a target with values {target.span}.",
            why=f"With `log_target={expects_logs}`, the target must hold "
            + ("log-probabilities, never above 0." if expects_logs else "probabilities."),
            fix=fix,
        )
