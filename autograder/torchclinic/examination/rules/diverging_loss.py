"""The rule for `diverging-loss`."""

import math
from typing import Any

from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.data_scale import DataScale
from torchclinic.examination.observe.events import Forward, Model
from torchclinic.examination.observe.progress import LossHistory, Progress
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.facts.tensors import magnitude, tensors_in

# How many times its first value a loss must reach. The loss itself must be that large too.
DOUBTFUL_GROWTH, CERTAIN_GROWTH = 8, 10_000
ENOUGH_LOSSES = 10


class DivergingLoss(Rule):
    """The loss grows instead of falling.

    Each step overshoots the minimum by more than the step before, usually because the learning
    rate is too high for the scale of the data. A loss that has grown ten thousand times is a bug.
    Less growth is a doubt, and is not reported for GANs or reinforcement learning, where it is
    usual. A search for a learning rate, which raises the rate on purpose, is not reported. Nor is
    gradient ascent, on a model's input or with `maximize=True`.
    """

    kind = "diverging-loss"
    family = Family.LEARNING
    lesson = "09"
    needs = ("loop",)
    is_symptom = True

    def start(self) -> None:
        self.progress, self.scale = self.use(Progress), self.use(DataScale)
        self._has_learned_input = self._has_moved_a_weight = False
        self._first_norms = WeakIdKeyDictionary()  # of one weight of each model

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        is_as_certain = own.level == "bug" or other.level == "doubt"
        return is_as_certain and other.kind in ("unscaled-data", "dead-layer", "constant-output")

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if any(tensor.requires_grad and tensor.is_leaf for tensor in tensors_in(inputs)):
            self._has_learned_input = True
            if (weight := next(part.parameters(), None)) is not None:
                norm = magnitude(weight)
                self._has_moved_a_weight |= self._first_norms.setdefault(weight, norm) != norm

    def run_ended(self) -> None:
        if self._is_searching_for_a_rate() or self._is_ascending():
            return
        for place, history in self.progress.losses.items():
            growth = min(history.growth, history.recent)
            is_plain = (
                len(self.progress.losses) == 1 and history.with_moving_target < history.passes / 5
            )
            has_gone_wrong = _has_risen(history) or self._was_thrown_off(history)
            if growth > CERTAIN_GROWTH or (is_plain and has_gone_wrong):
                is_bug = growth > CERTAIN_GROWTH and not self._may_be_another_fit(history)
                self.report(self._finding(place, history, is_bug))
                return

    def _may_be_another_fit(self, history: LossHistory) -> bool:
        """Without an optimizer, we cannot see that a line has begun on data of a larger scale."""
        return not self.observer.steps and max(history.finite[-5:]) < max(history.finite) / 2

    def _was_thrown_off(self, history: LossHistory) -> bool:
        """Whether huge steps made the loss leap, and it is still above its start."""
        values = history.finite
        if len(values) < 2 * ENOUGH_LOSSES or min(values) <= 0 or history.recent < values[0]:
            return False
        has_leapt = max(values) > DOUBTFUL_GROWTH * max(values[0], 1)
        return has_leapt and self.progress.overshooting() is not None

    def _is_ascending(self) -> bool:
        if not self.observer.steps:
            # An attack, or DeepDream, changes the input of a model that stays fixed.
            return self._has_learned_input and not self._has_moved_a_weight
        groups = [group for info in self.progress.updates for group in info.param_groups]
        return bool(groups) and all(group.get("maximize") for group in groups)

    def _is_searching_for_a_rate(self) -> bool:
        for updates in self.progress.updates.values():
            rates = [update.rate for update in updates.values()]
            if len(rates) > 2 and rates[-1] > rates[-2] and rates[-1] > 1000 * rates[0] > 0:
                return True
        return False

    def _finding(self, place: Place | None, history: LossHistory, is_bug: bool) -> Finding:
        course = f"The loss grew from {history.finite[0]:.3g} to {max(history.finite):.3g}"
        saw = f"{course}. The last value that was read is {history.finite[-1]:.3g}."
        if max(history.finite) == history.finite[-1]:
            saw = f"{course}."
        fix = "Divide the learning rate by 10, and again if the loss still grows."
        if len(self.progress.updates) == 1:
            ((info, updates),) = self.progress.updates.items()
            place, rate = info.place or place, updates[max(updates)].rate
            if not math.isnan(rate):
                saw += f" The learning rate of {info.label} is {rate:.3g}."
                fix = f"Lower the learning rate: try `lr={rate / 10:.3g}`, and then less."
        elif not self.progress.updates:
            fix += " If you update the weights by hand, subtract the gradient: `w -= lr * w.grad`."
        if large := self.scale.large_input:
            saw += f" {large}"
            fix = f"Standardise the inputs, as in `(x - x.mean(0)) / x.std(0)`. {fix}"
        return self.finding(
            is_bug,
            "",
            place,
            saw=saw,
            why="A step that is too long lands where the loss is higher and the gradient is "
            "steeper, so the next step is longer still.",
            fix=fix,
            evidence=self.progress.evidence(course),
        )


def _has_risen(history: LossHistory) -> bool:
    """Whether the loss is well above its start, by more than the noise of single batches."""
    values = history.finite
    if len(values) < ENOUGH_LOSSES or min(values) <= 0:
        return False
    is_high = min(history.growth, history.recent) > DOUBTFUL_GROWTH
    return is_high and min(values[-5:]) > 3 * values[0] and min(values[-5:]) > history.recent / 10
