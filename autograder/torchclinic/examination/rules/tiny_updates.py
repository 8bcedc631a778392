"""The rule for `tiny-updates`."""

import torch
from torch.optim import Optimizer

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.epochs import Epochs
from torchclinic.examination.observe.events import OptimizerInfo
from torchclinic.examination.observe.progress import Progress, UpdateSize, learning_rate
from torchclinic.examination.rule import Family, Rule

ENOUGH_STEPS, MANY_STEPS = 20, 1000
TINY_UPDATE = 3e-6  # Fine-tuning a language model at a rate of 5e-7 gives about ten times this.
# With a higher rate, tiny updates mean tiny gradients, as in a model that has converged.
LOW_RATE = 1e-4
USUAL_RATE_FOR_ADAM = 1e-5  # for fine-tuning


class TinyUpdates(Rule):
    """The learning rate is 0, or so low that the weights hardly change.

    The loss wavers from batch to batch, but does not fall. An optimizer that is made with a rate of
    0 and keeps it is a bug. A rate that a schedule holds at 0, or that is merely tiny, is a doubt.
    A rate that is still warming up is not reported.
    """

    kind = "tiny-updates"
    family = Family.LEARNING
    lesson = "09"
    needs = ("loop",)
    is_symptom = True
    between_looks = True

    def start(self) -> None:
        self.progress, self.epochs = self.use(Progress), self.use(Epochs)
        self.made_with_zero: set[OptimizerInfo] = set()
        self.program_ended = False

    def before_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        if not info.steps and optimizer.defaults.get("lr") == 0:
            self.made_with_zero.add(info)

    def look_ended(self, program_ended: bool) -> None:
        self.program_ended = program_ended

    def run_ended(self) -> None:
        for info, by_step in self.progress.updates.items():
            updates = list(by_step.values())
            if info.steps < ENOUGH_STEPS or len(updates) < 5:
                continue
            is_rising = max(learning_rate(info), *(u.rate for u in updates)) > updates[0].rate
            if is_rising or not all(update.size < TINY_UPDATE for update in updates):
                continue
            if updates[0].rate == 0:
                # Another optimizer may be doing the work, while this one is switched off.
                if len(self.progress.updates) == 1 or not self.progress.has_improved:
                    self.report(self._zero_rate(info))
            elif updates[0].rate <= LOW_RATE and not _is_usual(info, updates[0].rate):
                self.report(self._low_rate(info, updates))

    def _zero_rate(self, info: OptimizerInfo) -> Finding:
        is_own_rate = info in self.made_with_zero
        # A warm-up that goes by epochs spends its first epoch at 0.
        saw_enough = self.program_ended or self.epochs.epochs > 1 or info.steps >= MANY_STEPS
        fix = "Give the optimizer a rate above 0, such as `lr=1e-3` for Adam or `lr=0.01` for SGD."
        if not is_own_rate:
            fix = (
                "The rate was set to 0 after the optimizer was made. If a warm-up did that, call "
                "`scheduler.step()` after each step of the optimizer."
            )
        return self.finding(
            is_own_rate and saw_enough,
            "",
            info.place,
            saw=f"The learning rate of {info.label} was 0, and after {info.steps:,} steps it "
            "still is.",
            why="Each update is multiplied by the learning rate, so the weights never change.",
            fix=fix,
            evidence=self.progress.evidence("The weights never change", info),
        )

    def _low_rate(self, info: OptimizerInfo, updates: list[UpdateSize]) -> Finding:
        rate, largest = updates[0].rate, max(update.size for update in updates)
        fix = "Raise the learning rate. Usual values are `lr=1e-3` for Adam and `lr=0.01` for SGD."
        if _has_half_precision(info):
            fix += " Half precision rounds small updates away, so keep the weights in float32."
        return self.finding(
            False,
            "",
            info.place,
            saw=f"The learning rate of {info.label} is {rate:.3g}. No step that was measured "
            f"changed the weights by more than {largest:.1e} of their size.",
            why="At that pace, thousands of steps would hardly change the model.",
            fix=fix,
            evidence=self.progress.evidence("The updates are too small to matter", info),
        )


def _is_usual(info: OptimizerInfo, rate: float) -> bool:
    """Adam moves a weight by about its rate, which looks tiny beside large embeddings."""
    return "Adam" in info.kind and rate >= USUAL_RATE_FOR_ADAM and not _has_half_precision(info)


def _has_half_precision(info: OptimizerInfo) -> bool:
    return any(weight.dtype in (torch.float16, torch.bfloat16) for weight in info.tensors)
