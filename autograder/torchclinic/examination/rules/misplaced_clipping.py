"""The rule for `misplaced-clipping`."""

from collections import Counter
from dataclasses import dataclass, field

from torch import Tensor

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call, Crash, FunctionCall
from torchclinic.examination.observe.first_calls import FirstCalls
from torchclinic.examination.observe.gradients import Gradients
from torchclinic.examination.observe.listener import after, before
from torchclinic.examination.observe.scaling import Scaling
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, here

_CLIPPING = ("clip_by_norm", "torch.nn.utils:clip_grad_value_")
# A call with a limit as high as this is only a way to measure the gradients' norm.
NO_LIMIT = 1e6


@dataclass
class _Clip:
    """One call that clips gradients, and what those gradients were when it began."""

    function: str
    place: Place | None
    limit: float
    weights: set[int] = field(default_factory=set)
    has_used_gradient: bool = False
    has_unused_gradient: bool = False
    is_scaled: bool = False


class MisplacedClipping(Rule):
    """Gradients are clipped at the wrong point of the loop.

    There is no error. Clipping before `backward()` or after `step()` does nothing, so the spikes in
    the loss that it should prevent still come. Clipping gradients that a `GradScaler` has scaled
    makes them thousands of times too small, so the model may hardly learn.
    """

    kind = "misplaced-clipping"
    family = Family.LOOP
    lesson = "08"
    needs = ("loop",)
    call_names = frozenset({"grad"})

    def start(self) -> None:
        self.gradients, self.scaling = self.use(Gradients), self.use(Scaling)
        self.first_calls = self.use(FirstCalls)

    def reset_look(self) -> None:
        self._clip: _Clip | None = None
        self._failed_clip: _Clip | None = None
        self._idle_clips: dict[Place | None, _Clip] = {}  # the latest from each line
        self._idle_times: Counter[Place | None] = Counter()
        self._working_lines: set[Place | None] = set()
        self._clipped_in_time: set[int] = set()

    @before(*_CLIPPING)
    def clipping(self, call: FunctionCall) -> None:
        limit = float(call.argument(1, "max_norm", call.kwargs.get("clip_value", NO_LIMIT)))
        # We cannot see which gradients are read while an optimizer is stepping.
        if limit < NO_LIMIT and not self.observer.stepping:
            function = "clip_grad_value_" if "value" in call.name else "clip_grad_norm_"
            self._clip = _Clip(function, here(), limit)

    def torch_calling(self, call: Call) -> None:
        """Note each weight as torch reads its gradient, since a generator can be read only once."""
        weight: Tensor = call.args[0]
        if not (clip := self._clip) or id(weight) in clip.weights:
            return
        clip.weights.add(id(weight))
        if weight.grad is not None and not clip.has_unused_gradient:
            record = self.gradients.weights.get(id(weight))
            clip.has_used_gradient |= record is not None and record.is_as_arrived
            clip.has_unused_gradient = record is None or record.has_unused_gradient
            clip.is_scaled = clip.has_unused_gradient and self.scaling.is_scaled(weight)

    @after(*_CLIPPING)
    def clipped(self, call: FunctionCall) -> None:
        clip, self._clip = self._clip, None
        self._failed_clip = clip if call.failed else None
        if not clip or call.failed:
            return
        if not clip.has_unused_gradient:
            self._idle_clips[clip.place] = clip
            self._idle_times[clip.place] += 1
            return
        self._working_lines.add(clip.place)
        self._clipped_in_time |= clip.weights
        # A high limit shows that the user has multiplied it by the scale.
        if clip.is_scaled and self.scaling.scale > max(100, 1000 * clip.limit):
            self.report(self._scaled_finding(clip))

    def crashed(self, crash: Crash) -> None:
        """Clipping by value raises an error if there is no gradient at all."""
        clip = self._failed_clip
        if clip and clip.place == crash.place and not clip.has_unused_gradient:
            self.report(self._idle_finding(clip))

    def look_ended(self, program_ended: bool) -> None:
        learning = {key for key, record in self.gradients.weights.items() if record.last}
        unclipped = learning - self._clipped_in_time
        for place, clip in self._idle_clips.items():
            is_always_idle = self._idle_times[place] > 1 and place not in self._working_lines
            if is_always_idle and (clip.weights & unclipped if clip.weights else unclipped):
                self.report(self._idle_finding(clip))

    def _idle_finding(self, clip: _Clip) -> Finding:
        why = "Clipping shrinks the gradients that are in `.grad` at that moment, and no others."
        fix = f"Move `{clip.function}` to just before the optimizer's `step()`."
        if self.scaling.scaler_name:
            fix += f" Call `{self.scaling.scaler_name}.unscale_(optimizer)` before it."
        if not clip.weights:
            saw = "This call is given no weights, so it clips nothing."
            why = "`parameters()` returns a generator, which is empty once it has been read."
            fix = "Call `model.parameters()` afresh in this line."
        elif clip.has_used_gradient:
            saw = "This call clips gradients that a step has already used."
        else:
            saw = "This call runs when there are no new gradients, so it clips nothing."
        rows = self.first_calls.evidence("idle clipping", clip.place) if clip.weights else None
        return self.finding(True, "", clip.place, saw=saw, why=why, fix=fix, evidence=rows)

    def _scaled_finding(self, clip: _Clip) -> Finding:
        scaler, scale = self.scaling.scaler_name or "scaler", self.scaling.scale
        return self.finding(
            True,
            "",
            clip.place,
            saw=f"This call clips gradients that `{scaler}` has multiplied by {scale:,.0f}.",
            why=f"`{scaler}.step()` divides the clipped gradients by that scale, so the real "
            f"limit is {clip.limit / scale:.1e} and not {clip.limit:g}.",
            fix=f"Call `{scaler}.unscale_(optimizer)` just before this line. Both calls belong "
            "after the last `backward()` of a step, and must run only once for that step.",
            evidence=self.first_calls.evidence("scaled clipping", clip.place),
        )
