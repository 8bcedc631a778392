"""The rule for `erased-gradients`."""

from collections import Counter

from torch.optim import Optimizer

from torchclinic.examination.observe.events import Backward, Call, OptimizerInfo
from torchclinic.examination.observe.first_calls import FirstCalls
from torchclinic.examination.observe.gradients import BackwardPass, Gradients
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.facts.tensors import magnitude


class ErasedGradients(Rule):
    """Gradients are cleared before the step has used them.

    There is no error. If every gradient is cleared, the loss never moves. If only some passes are
    lost, as in a loop that accumulates, the model learns from a part of its data. It is only a
    doubt when few steps are affected, or when your code reads the gradients of the lost passes.
    """

    kind = "erased-gradients"
    family = Family.LOOP
    lesson = "08"
    needs = ("loop",)
    call_names = frozenset({"grad="})

    def start(self) -> None:
        self.gradients, self.first_calls = self.use(Gradients), self.use(FirstCalls)

    def reset_look(self) -> None:
        self._times: Counter[tuple[str, Place | None, str]] = Counter()
        self._latest_pass: dict[int, int] = {}  # whose graph held each weight, by the weight's id
        self._weight_norms: dict[int, float] = {}  # of one weight of each pass, by its number
        self._assigned_after = -1  # the latest pass after which the loop has written a `.grad`

    def torch_called(self, call: Call) -> None:
        if call.args[1] is not None:
            self._assigned_after = self.gradients.passes

    def before_backward(self, backward: Backward) -> None:
        number = self.gradients.passes
        self._latest_pass.update(dict.fromkeys(map(id, backward.leaves), number))
        self._weight_norms[number] = magnitude(next(iter(backward.leaves), None))

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        update = self.gradients.update
        if update.had_closure:
            return  # A closure clears the gradients as often as it likes.
        lost = _in_order({each for gradient in update.gradients for each in gradient.lost})
        kept = _in_order({each for gradient in update.gradients for each in gradient.passes})
        if lost and all(gradient.is_empty for gradient in update.gradients):
            self._judge_empty_step(info, lost[-1])
        elif lost and kept and not any(each.for_input or each.repeats_graph for each in kept):
            self._judge_partial_step(info, [each for each in lost if each not in kept], kept)

    def _judge_empty_step(self, info: OptimizerInfo, lost: BackwardPass) -> None:
        if any(self._latest_pass.get(id(weight), 0) > lost.number for weight in info.tensors):
            return  # A later pass gave gradients of zero, as a hinge loss that is satisfied does.
        times = self._count("empty", info)
        if times < 2:
            return  # A single empty step may be the way that the loop skips a bad batch.
        clear = f"{info.name or 'optimizer'}.zero_grad()"
        self.report(
            self.finding(
                2 * times > info.steps,
                info.name,
                self._clearing_line(info),
                saw=f"This line clears the gradients from `backward()` at {lost.place} before "
                f"{info.label} steps, at {info.stepped_at}.",
                why="A step that has no gradients learns nothing.",
                fix=f"Move this line to just before the first `backward()` for {info.label}. If "
                f"the loop accumulates gradients, call `{clear}` straight after `step()` instead.",
                evidence=self.first_calls.evidence("cleared", info.stepped_at, info),
            )
        )

    def _judge_partial_step(
        self, info: OptimizerInfo, lost: list[BackwardPass], kept: list[BackwardPass]
    ) -> None:
        lost = [each for each in lost if each.step == kept[0].step]
        if not lost or any(each.for_input or each.repeats_graph for each in lost):
            return
        was_read = any(each.number in self.gradients.passes_read for each in lost)
        if was_read and self._assigned_after >= kept[-1].number:
            return  # The loop combines the passes itself, as DP-SGD does.
        own = set(map(id, info.tensors))
        if len({each.place for each in [*lost, *kept]}) == 1:
            if len(kept) > 1:
                return  # The loop accumulates, and drops only what is left over from an epoch.
            first, last, reached = lost[0].number, kept[0].number, self.gradients.weights_reached
            if reached[first] - own - reached[last]:
                return  # One function finds the gradients for several optimizers.
            if was_read and self._weight_norms.get(first) != self._weight_norms.get(last):
                return  # The first pass has moved the weights, as in sharpness-aware training.
            saw = (
                f"`backward()` runs {len(lost) + len(kept)} times for each step of {info.label}, "
                "but this line clears the gradients in between, so the earlier ones are lost."
            )
            fix = "Move this `zero_grad()` to straight after `step()`, at the same indentation."
        else:
            # A pass that also reached other weights may have been meant for their optimizer.
            lost = [each for each in lost if self.gradients.weights_reached[each.number] <= own]
            if not lost or was_read:
                return
            saw = (
                f"This line clears the gradients from `backward()` at {lost[0].place}, so "
                f"{info.label} steps only on those from {kept[0].place}."
            )
            fix = f"Call `zero_grad()` once for each step, before the pass at {lost[0].place}."
        times = self._count("partial", info)
        if 2 * times > max(info.steps, 2):
            why = "Gradients add up over several passes only for as long as nothing clears them."
            place, is_bug = self._clearing_line(info), times > 2 and not was_read
            rows = self.first_calls.evidence("cleared", info.stepped_at, info)
            self.report(
                self.finding(is_bug, info.name, place, saw=saw, why=why, fix=fix, evidence=rows)
            )

    def _count(self, fault: str, info: OptimizerInfo) -> int:
        self._times[key := (fault, info.stepped_at, info.name)] += 1
        return self._times[key]

    def _clearing_line(self, info: OptimizerInfo) -> Place | None:
        lines = (gradient.cleared_at for gradient in self.gradients.update.gradients)
        return next(filter(None, lines), self.gradients.cleared_at or info.stepped_at)


def _in_order(passes: set[BackwardPass]) -> list[BackwardPass]:
    return sorted(passes, key=lambda each: each.number)
