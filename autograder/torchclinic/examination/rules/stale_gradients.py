"""The rule for `stale-gradients`."""

from dataclasses import dataclass

from torch.optim import Optimizer

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Backward, OptimizerInfo
from torchclinic.examination.observe.first_calls import FirstCalls
from torchclinic.examination.observe.gradients import BackwardPass, Gradients, Update, UsedGradient
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place


@dataclass
class _Steps:
    """The steps, taken at one line, that used gradients which should have been cleared."""

    optimizer: OptimizerInfo
    stepped_at: Place | None
    first_pass: Place | None  # the first backward pass that is meant for such a step
    stale: int = 0  # how many of the steps included what an earlier step had used
    foreign_pass: BackwardPass | None = None  # the last that was meant for another optimizer
    accumulates: bool = False


class StaleGradients(Rule):
    """Gradients are not cleared between steps.

    There is no error. The loss falls at first, and then swings or climbs, because every step also
    follows all the gradients before it. It is only a doubt when it happens once, or when the
    leftover gradients come from the loss of another optimizer, as they may in a GAN.
    """

    kind = "stale-gradients"
    family = Family.LOOP
    lesson = "08"
    needs = ("loop",)

    def start(self) -> None:
        self.gradients, self.first_calls = self.use(Gradients), self.use(FirstCalls)

    def reset_look(self) -> None:
        self._steps: dict[tuple[Place | None, str], _Steps] = {}

    def before_backward(self, backward: Backward) -> None:
        self._record(self.gradients.update)

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        self._record(self.gradients.update)

    def look_ended(self, program_ended: bool) -> None:
        for steps in self._steps.values():
            self.report(self._finding(steps))

    def _record(self, update: Update) -> None:
        stale = [gradient for gradient in update.gradients if gradient.is_stale and gradient.passes]
        if not (spoilt := stale or list(filter(_has_foreign_part, update.gradients))):
            return
        passes = sorted({each for g in spoilt for each in g.passes}, key=lambda each: each.number)
        # A pass that came before another optimizer's step was meant for that optimizer.
        own = [each for each in passes if each.step == passes[-1].step]
        lines = {each.place for each in own}
        info = update.optimizer
        new = _Steps(info, info.stepped_at, own[0].place)
        steps = self._steps.setdefault((info.stepped_at, info.name), new)
        steps.stale += bool(stale)
        steps.accumulates |= len(lines) < len(own) and not update.had_closure
        if len(own) < len(passes):
            steps.foreign_pass = passes[-len(own) - 1]

    def _finding(self, steps: _Steps) -> Finding:
        info, place = steps.optimizer, steps.first_pass
        is_by_hand = info is self.gradients.by_hand
        clear = "weight.grad.zero_()" if is_by_hand else f"{info.name or 'optimizer'}.zero_grad()"
        saw = "This pass adds to gradients that the previous step has already used."
        fix = f"Call `{clear}` just before this line."
        if steps.foreign_pass:
            left = f"the pass at {steps.foreign_pass.place}, which was for another optimizer"
            saw = f"This pass adds to gradients that were left by {left}."
            if steps.stale:
                saw += f" They also include what the previous step of {info.label} has used."
            fix = f"Call `{clear}` just before this line, which is the first backward pass for "
            fix += f"{info.label}. Do not clear the gradients again before it steps."
            if steps.accumulates:
                fix = f"Call `{clear}` straight after the pass at {steps.foreign_pass.place}."
        elif steps.accumulates and is_by_hand:
            fix = f"Call `{clear}` for each weight, straight after you update the weight."
        elif steps.accumulates:
            place = steps.stepped_at
            saw = (
                f"Gradients accumulate over several passes at {steps.first_pass}, but nothing "
                "clears them after this step, so the next step uses them again."
            )
            fix = f"Call `{clear}` straight after this line, at the same indentation."
        return self.finding(
            steps.stale > 1,
            info.name,
            place,
            saw=saw,
            why="`backward()` adds to `.grad`, and `step()` does not clear it. So each step "
            "follows the sum of old gradients, and not the gradient of its own batch.",
            fix=fix,
            evidence=self.first_calls.evidence("reused", steps.stepped_at, info),
        )


def _has_foreign_part(gradient: UsedGradient) -> bool:
    """Whether the gradient's first pass was at another line, before another optimizer's step."""
    if len(gradient.passes) < 2:
        return False
    first, last = gradient.passes[0], gradient.passes[-1]
    return first.step != last.step and first.place != last.place
