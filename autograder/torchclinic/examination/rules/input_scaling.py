"""The rule for `input-scaling`."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.batches import Batches
from torchclinic.examination.observe.events import Forward, Model
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.batches import Scale, compare_scales
from torchclinic.facts.places import Place

BATCHES_COMPARED, MOST_SOURCES, MOST_VALUES = 4, 8, 20_000
FEWEST_ROWS = 16
# Augmentation, drift and chance change the size of inputs by less than the first factor. The second
# is reached when only one side is divided by 255.
SUSPECT_RATIO, CERTAIN_RATIO = 5, 50


@dataclass
class _Evaluation:
    """The first batches from one line or loader, and the training batches that came before."""

    model_name: str
    place: Place | None
    features: int
    trained_on: list[Scale]
    has_loader: bool
    scales: list[Scale] = field(default_factory=list)
    rows: int = 0


class InputScaling(Rule):
    """Inputs are scaled in one way for training, and in another for evaluation.

    The training loss falls, but validation stays poor. Usually one pipeline lacks the other's
    `Normalize`, its scaler, or its division by 255. The finding is a bug when one data set holds
    raw pixel values and the other does not. Otherwise it is a doubt, since the data may differ.
    """

    kind = "input-scaling"
    family = Family.DATA
    lesson = "10"
    needs = ("loop",)
    between_looks = True

    def start(self) -> None:
        self.batches = self.use(Batches)
        self.training = WeakIdKeyDictionary()  # the scales of the latest batches, by module
        self.evaluations: dict[Hashable, _Evaluation] = {}

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if forward.with_graph and not forward.closely:
            return
        batch = self.batches.batch_of(forward, inputs)
        if batch is None or not batch.tensor.is_floating_point() or batch.tensor.numel() < 8:
            return
        tensor = batch.tensor
        if batch.is_training:
            scales = self.training.setdefault(part, deque(maxlen=BATCHES_COMPARED))
            scales.append(_scale_of(tensor))
            return
        # A target network or a sampler runs inside the training pass, on data of its own.
        is_evaluation = not forward.training or batch.loader_pass is not None
        if part not in self.training or not is_evaluation:
            return
        place = self.batches.place_of(batch.loader_pass) if batch.loader_pass else forward.place
        key = id(part), place, batch.loader_pass and id(batch.loader_pass.loader.dataset)
        if key not in self.evaluations and len(self.evaluations) < MOST_SOURCES:
            trained_on = list(self.training[part])
            self.evaluations[key] = _Evaluation(
                model.name, place, tensor[0].numel(), trained_on, batch.loader_pass is not None
            )
        if (seen := self.evaluations.get(key)) and len(seen.scales) < BATCHES_COMPARED:
            seen.scales.append(_scale_of(tensor))
            seen.rows += len(tensor)

    def run_ended(self) -> None:
        for seen in self.evaluations.values():
            trained, evaluated = _steady_scale(seen.trained_on), _steady_scale(seen.scales)
            if trained and evaluated:
                self._compare(seen, trained, evaluated)

    def _compare(self, seen: _Evaluation, trained: Scale, evaluated: Scale) -> None:
        small, large = sorted((trained, evaluated), key=lambda scale: scale.size)
        ratio = large.size / small.size
        has_raw_pixels = large.low >= 0 and 200 < large.high <= 255 and seen.features >= 16
        is_undivided = has_raw_pixels and ratio > CERTAIN_RATIO
        # An export runs on a few rows of small noise. A diffusion model samples from large noise,
        # in many calls. Many rows in a single call are a test set.
        is_test_set = seen.has_loader or (seen.rows >= FEWEST_ROWS and len(seen.scales) == 1)
        may_be_noise = not is_test_set and abs(evaluated.mean) < evaluated.std / 3
        if may_be_noise and (is_undivided or evaluated.size > SUSPECT_RATIO * trained.size):
            return
        # Small values may be a dummy input, made with `torch.rand`, unless a loader gave them.
        is_bug = is_undivided and (large is evaluated or seen.has_loader)
        # A function of one number is often plotted far outside the range that it was trained on.
        has_enough = seen.rows >= FEWEST_ROWS and seen.features > 1
        differs = ratio > SUSPECT_RATIO or _is_normalised(trained, evaluated)
        if is_undivided or (has_enough and (differs or _is_normalised(evaluated, trained))):
            self.report(
                self.finding(
                    is_bug,
                    seen.model_name,
                    seen.place,
                    saw=f"The inputs had {trained} in training, but {evaluated} in evaluation.",
                    why="The weights suit the scale that they were trained on. On another scale "
                    "the model predicts badly, however well it has learned.",
                    fix="Scale both in the same way: use the same `Normalize`, the same `mean` and "
                    "`std` from the training data, or the same division by `255`. Only random "
                    "augmentation should differ.",
                    evidence=compare_scales(trained, evaluated),
                )
            )


def _scale_of(tensor: Tensor) -> Scale:
    rows = tensor.detach()[: 1 + MOST_VALUES // tensor[0].numel()].float()
    return Scale(*(float(number) for number in (rows.mean(), rows.std(), *rows.aminmax())))


def _steady_scale(scales: Sequence[Scale]) -> Scale | None:
    """Return the scale of several batches, or None if they are constant or unlike each other."""
    sizes = [scale.size for scale in scales]
    if not all(0 < scale.std < float("inf") for scale in scales) or max(sizes) > 2 * min(sizes):
        return None
    means, stds, lows, highs = zip(*scales, strict=True)
    return Scale(fmean(means), fmean(stds), min(lows), max(highs))


def _is_normalised(scale: Scale, raw: Scale) -> bool:
    """Whether `raw` lies between 0 and 1, and `scale` looks like the same after `Normalize`."""
    # Dull pictures do not fill the range, so for those the spreads must differ by more.
    least_stretch = 1.8 if raw.low < 0.1 and raw.high > 0.9 else SUSPECT_RATIO
    if raw.low < 0 or raw.high > 1 or scale.low > -0.3 or scale.std < least_stretch * raw.std:
        return False
    # Shifting and scaling keep the shape of a distribution. Added noise would stretch its tails.
    lows = [(side.low - side.mean) / side.std for side in (scale, raw)]
    return abs(lows[0] - lows[1]) < 0.6
