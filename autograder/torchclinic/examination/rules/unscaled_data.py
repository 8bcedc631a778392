"""The rule for `unscaled-data`."""

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.data_scale import DataScale, typical_size
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.loss_calls import DISTANCE_LOSSES, read_loss
from torchclinic.examination.observe.progress import Progress
from torchclinic.examination.rule import Family, Rule

LARGE_TARGET, ENOUGH_STEPS = 200, 10


class UnscaledData(Rule):
    """The inputs or the targets are far larger than a network expects.

    Layers are initialised for values near 1. With raw pixels, prices or years, the loss starts
    very high, jumps about or hardly moves, and the predictions are often all alike. This is always
    a doubt, because a model may cope. Inputs that the model normalises itself are not reported.
    """

    kind = "unscaled-data"
    family = Family.LEARNING
    lesson = "09"
    needs = ("inputs",)
    is_symptom = True
    call_names = DISTANCE_LOSSES

    def start(self) -> None:
        self.scale, self.progress = self.use(DataScale), self.use(Progress)
        self.large_targets: Finding | None = None

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        consequences = ("dead-layer", "no-gradient", "constant-output")
        return other.kind in consequences and other.level == "doubt"

    def torch_called(self, call: Call) -> None:
        loss = read_loss(call)
        if loss is None or not loss.prediction.tensor.requires_grad:
            return
        size = typical_size(loss.target.tensor)
        self.large_targets = None
        if size > LARGE_TARGET and typical_size(loss.prediction.tensor) < size / 10:
            self.large_targets = self.finding(
                False,
                "",
                call.place,
                saw=f"The targets go {loss.target.span}, but the model's outputs still go only "
                f"{loss.prediction.span}.",
                why="The weights must grow enormously before the outputs are even of the right "
                "size. That takes very many steps, and the model first learns only the average.",
                fix="Standardise the targets, as in `(y - y.mean()) / y.std()`, with the training "
                "set's mean and deviation. Undo that on the predictions.",
            )

    def run_ended(self) -> None:
        if large := self.scale.large_input:
            finding = self.finding(
                False,
                large.layer,
                large.place,
                saw=str(large),
                why="Layers are initialised for inputs of about 1. Much larger inputs saturate "
                "activations, and make the gradients too large for a usual learning rate.",
                fix="Standardise each feature, as in `(x - x.mean(0)) / x.std(0)`, with the "
                "training set's mean and deviation. Divide pixels by 255.",
                evidence=self.progress.evidence("The model was trained on unscaled inputs"),
            )
            self.report(finding)
        has_trained = self.observer.steps >= ENOUGH_STEPS
        if self.large_targets and has_trained and not self.progress.has_improved:
            self.report(self.large_targets)
