"""The rule for `misread-output`."""

from dataclasses import dataclass, replace
from numbers import Real

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call, Crash
from torchclinic.examination.observe.loss_calls import BCE_WITH_LOGITS, Operand
from torchclinic.examination.observe.predictions import COMPARING, MOVING, Prediction, Predictions
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.tensors import describe_shape

_CHOOSING = frozenset({"argmax", "max"})
_THRESHOLDS = frozenset({"gt", "ge", "lt", "le"})
_EXPORTING = frozenset({"tolist", "numpy", "cat"})
_EDITING = frozenset({"setitem", "masked_fill", "mul", "sub", "threshold"})


@dataclass
class _Suspect:
    """A mistake in making classes. It counts once the classes are used."""

    finding: Finding
    labels: int | None = None  # If this is set, only a comparison with so many labels counts.


class MisreadOutput(Rule):
    """The model's output is turned into classes in the wrong way.

    The loss falls, but the accuracy stays at chance or is lower than it should be. The `argmax` of
    a single column is always 0, an `argmax` over the batch picks samples and not classes, and every
    probability is above 0. A threshold of 0.5 on logits is only a doubt, because it may be tuned.
    """

    kind = "misread-output"
    family = Family.EVALUATION
    lesson = "09"
    needs = ("loop",)
    explains_away = ("shape-mismatch", "metric-broadcast")
    call_names = (
        _CHOOSING | _THRESHOLDS | _EXPORTING | _EDITING | COMPARING | MOVING
        | {BCE_WITH_LOGITS, "sigmoid", "softmax", "round"}
    )  # fmt: skip

    def start(self) -> None:
        self.predictions = self.use(Predictions)
        self._gives_logits = WeakIdKeyDictionary()  # by model

    def reset_look(self) -> None:
        self._suspects = WeakIdKeyDictionary()
        # The bound that a tensor's values never go below: 0 after one sigmoid, 0.5 after two.
        self._floors = WeakIdKeyDictionary()

    def torch_called(self, call: Call) -> None:
        if not call.given:
            return
        first = call.given[0]
        if call.is_in_place and call.name not in MOVING | {"sigmoid"}:
            self._floors.pop(first, None)  # as in `probabilities[probabilities < 0.5] = 0`
        if call.name in _EDITING:
            return
        if call.name in COMPARING | _EXPORTING:
            self._judge_use(call)
        elif call.name == "sigmoid" and call.results:
            is_second = first in self._floors and not call.is_in_place
            self._floors[call.results[0]] = 0.5 if is_second else 0
        elif call.name in MOVING or first in self._suspects:
            for table in (self._suspects, self._floors):
                if first in table:
                    for result in call.results:
                        table[result] = table[first]
        elif not call.model and call.results and (source := self.predictions.of(first)):
            if call.name == BCE_WITH_LOGITS and source.is_raw:
                self._gives_logits[source.model.module] = True
            elif call.name in _CHOOSING | {"softmax"}:
                self._check_axis(call, source)
            elif call.name in _THRESHOLDS | {"round"}:
                self._check_threshold(call, source)

    def crashed(self, crash: Crash) -> None:
        if crash.call and crash.call.name in COMPARING:
            self._judge_use(crash.call)

    def _judge_use(self, call: Call) -> None:
        pair = self.predictions.paired(call) if call.name in COMPARING else None
        for tensor in call.given:
            suspect = self._suspects.get(tensor)
            if suspect and (
                suspect.labels is None or (pair and _are_labels(pair[1], suspect.labels))
            ):
                self.report(suspect.finding)

    def _check_axis(self, call: Call, source: Prediction) -> None:
        scores, result = call.given[0], call.results[-1]
        dim = call.argument(1, "dim", call.kwargs.get("axis"))
        if scores.ndim < 2 or (call.name == "max" and len(call.results) < 2):
            return
        saw = f"`{call.name}` is applied to scores of shape {describe_shape(scores)}"
        is_over_classes = isinstance(dim, int) and dim % scores.ndim == 1
        if is_over_classes and scores.shape[1] == 1 and len(scores) == source.rows:
            finding = self.finding(
                scores.ndim == 2 and len(scores) > 1,
                "",
                call.place,
                saw=f"{saw}, over an axis of size 1, so its result is the same for every sample.",
                why="A model with one output has no second score to compare the first with.",
                fix="Use a threshold in its place: `> 0` for logits, or `> 0.5` for probabilities. "
                "Drop the spare axis with `.squeeze(1)`.",
            )
            if not result.requires_grad:
                self._suspects[result] = _Suspect(finding)
        elif dim in (0, None) and scores.ndim == 2 and len(scores) == source.rows > 1:
            if dim is None and call.name == "softmax":
                return
            axis = "all of its values" if dim is None else "the batch"
            finding = self.finding(
                call.name != "softmax" and scores.shape[1] not in (1, len(scores)),
                "",
                call.place,
                saw=f"{saw}, over {axis}. The result is then compared with each sample's label.",
                why="Each row is a sample and each column is a class, so a sample's class must be "
                "chosen within its own row.",
                fix=f"Pass `dim=1` to `{call.name}`.",
            )
            if not result.requires_grad:
                self._suspects[result] = _Suspect(finding, source.rows)

    def _check_threshold(self, call: Call, source: Prediction) -> None:
        scores = call.given[0]
        threshold = 0.5 if call.name == "round" else call.argument(1, "other")
        if not isinstance(threshold, Real) or not scores.numel():
            return
        finding = self.finding(
            True,
            "",
            call.place,
            saw=f"The output of a sigmoid is cut at {threshold}, and is never below that.",
            why="A sigmoid turns a logit of 0 into a probability of 0.5. A second sigmoid turns "
            "every probability into a number above 0.5.",
            fix="Apply the sigmoid once, and compare its result with `0.5`.",
        )
        if self._floors.get(scores) == threshold and Operand(scores).low >= float(threshold):
            self._suspects[call.results[0]] = _Suspect(finding)
        elif threshold == 0.5 and source.is_raw and self._are_logits(scores, source.model.module):
            doubt = replace(
                finding,
                level="doubt",
                saw=f"The output of `{source.model.name}` is cut at 0.5, but holds logits, "
                f"{Operand(scores).span}.",
                why="A probability of 0.5 is a logit of 0. A logit of 0.5 is a probability of "
                "0.62, so too few samples are called positive.",
                fix="Apply `.sigmoid()` first, or compare the logits with 0.",
            )
            self._suspects[call.results[0]] = _Suspect(doubt)

    def _are_logits(self, scores: Tensor, model: nn.Module) -> bool:
        return model in self._gives_logits and not Operand(scores).is_within(0, 1)


def _are_labels(tensor: Tensor, rows: int) -> bool:
    """In retrieval, either axis of the scores is searched, and compared with 0, 1, 2 and so on."""
    return tensor.numel() == rows and tensor.flatten().tolist() != list(range(rows))
