"""The rule for `metric-broadcast`."""

from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.loss_calls import DISTANCE_LOSSES
from torchclinic.examination.observe.predictions import COMPARING, MOVING, Predictions
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.tensors import describe_shape

_PAIRING = COMPARING | DISTANCE_LOSSES | {"sub"}
_CARRYING = MOVING | {"abs", "pow", "square", "sum", "mean", "count_nonzero"}


class MetricBroadcast(Rule):
    """An accuracy or an error compares each prediction with every label.

    Predictions of shape (32, 1) and labels of shape (32,) broadcast to (32, 32), with no error. The
    accuracy stays at chance or goes above 100%, although the model has learned. It is only a doubt
    if the same line adds the axis, because that line may mean to compare all pairs.
    """

    kind = "metric-broadcast"
    family = Family.EVALUATION
    lesson = "05"
    needs = ("loop",)
    call_names = _PAIRING | _CARRYING

    def start(self) -> None:
        self.predictions = self.use(Predictions)

    def reset_look(self) -> None:
        self._tables = WeakIdKeyDictionary()  # the finding for each table of all pairs

    def torch_called(self, call: Call) -> None:
        if not call.given or not call.results or call.results[0].requires_grad:
            return
        result = call.results[0]
        finding = self._pairing(call) if call.name in _PAIRING else self._tables.get(call.given[0])
        if finding and not result.ndim:
            self.report(finding)
        elif finding and result.numel() >= call.given[0].numel():
            self._tables[result] = finding

    def _pairing(self, call: Call) -> Finding | None:
        if not (pair := self.predictions.paired(call)):
            return None
        rows = pair[0].numel()
        if rows < 2 or {tuple(tensor.shape) for tensor in pair} != {(rows,), (rows, 1)}:
            return None
        predictions, labels = map(describe_shape, pair)
        # An axis that is added on this very line may be there to compare all pairs.
        code = call.place.code if call.place else ""
        return self.finding(
            "None" not in code and "unsqueeze" not in code,
            "",
            call.place,
            saw=f"Predictions of shape {predictions} and labels of shape {labels} were broadcast "
            f"to ({rows}, {rows}), and one score was made from all of it.",
            why="Each prediction meets the labels of all the samples, and not just its own.",
            fix=f"Drop the spare axis from the {'predictions' if pair[0].ndim == 2 else 'labels'}, "
            "with `.squeeze(1)`.",
        )
