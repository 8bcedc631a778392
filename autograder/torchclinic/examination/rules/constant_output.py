"""The rule for `constant-output`."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Forward, Model
from torchclinic.examination.observe.progress import Progress
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.facts.tensors import is_dense, tensors_in

STEPS_BETWEEN_CHECKS = 128  # outside a close look
FIRST_STEP, ENOUGH_CALLS, ENOUGH_SAMPLES = 20, 5, 4
TINY_SPREAD = 1e-3  # between samples, as a share of the output's size
STRONG_DECAY = 0.1
WARM_RATE = 1e-4  # Until a warm-up reaches this learning rate, a model may have hardly moved.


@dataclass
class _Streak:
    """The latest calls in a row in which a model gave every sample the same output."""

    place: Place | None
    calls: int = 0
    inputs_differ: bool = False


class ConstantOutput(Rule):
    """After some training, the model gives nearly the same output for every sample.

    The loss stays at the level of a guess, and every prediction is the commonest class or the
    average. The usual causes are weight decay that is too strong, a deep stack of sigmoids, and
    inputs that were all rounded to zero. This is always a doubt, because data that holds nothing
    to learn has the same effect. It is not reported early in a warm-up of the learning rate.
    """

    kind = "constant-output"
    family = Family.LEARNING
    lesson = "09"
    needs = ("loop",)
    is_symptom = True
    between_looks = True

    def start(self) -> None:
        self.progress = self.use(Progress)
        self.streaks: dict[str, _Streak] = {}  # by the model's name

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        # A streak that has begun is followed at every step, until it is long enough to report.
        streak = self.streaks.get(model.name)
        is_due = forward.closely or forward.step % STEPS_BETWEEN_CHECKS == 0
        if not (is_due or (streak and streak.calls < ENOUGH_CALLS)) or forward.step < FIRST_STEP:
            return
        if part is not model.module or not forward.with_graph:
            return
        given, made = tensors_in(inputs)[:1], tensors_in(output)[:1]
        if not given or not made or not _are_a_batch(given[0], made[0]):
            return
        if _spread(made[0]) < TINY_SPREAD:
            streak = self.streaks.setdefault(model.name, _Streak(forward.place))
            streak.calls += 1
            streak.inputs_differ |= bool((given[0] != given[0][:1]).any())
        else:
            self.streaks.pop(model.name, None)

    def run_ended(self) -> None:
        if len(self.progress.losses) != 1:
            return  # One of several models may rightly be undecided, as a discriminator is.
        for updates in self.progress.updates.values():
            rates = [update.rate for update in updates.values()]
            if len(rates) > 1 and rates[-2] < rates[-1] < WARM_RATE:
                return
        for name, streak in self.streaks.items():
            if streak.calls >= ENOUGH_CALLS and not self.progress.has_improved:
                self.report(self._finding(name, streak))

    def _finding(self, name: str, streak: _Streak) -> Finding:
        saw = f"The outputs of `{name}` differ by less than {TINY_SPREAD:.1%} between samples."
        place = streak.place
        fix = (
            "Check that the inputs are of about size 1. In a deep model, use `nn.ReLU` in place of "
            "sigmoids, and add normalisation or residual connections."
        )
        for info in self.progress.updates:
            decay = max((group.get("weight_decay") or 0 for group in info.param_groups), default=0)
            if decay > STRONG_DECAY:
                saw += f" The weight decay of {info.label} is {decay:g}."
                place, fix = info.place, "Lower the decay, for example to `weight_decay=1e-4`."
        if not streak.inputs_differ:
            saw += " The samples of each batch are all equal too."
            place = streak.place
            fix = "Check how the inputs are made: `//` or an integer dtype may round them to 0."
        return self.finding(
            False,
            name,
            place,
            saw=saw,
            why="A model that ignores its input can learn only the average of the targets.",
            fix=fix,
            evidence=self.progress.evidence(f"The output of {name} hardly depends on its input"),
        )


def _are_a_batch(given: Tensor, made: Tensor) -> bool:
    if not (is_dense(given) and is_dense(made) and given.ndim and made.ndim and made.numel()):
        return False
    is_learned = made.requires_grad and made.is_floating_point()
    return is_learned and len(given) == len(made) >= ENOUGH_SAMPLES


def _spread(output: Tensor) -> float:
    """Return how much the samples differ, as a share of their size, or NaN if all are 0."""
    values = output.detach()[:16].float()
    return float((values - values.mean(0)).norm() / values.norm())
