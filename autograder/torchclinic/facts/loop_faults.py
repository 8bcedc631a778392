"""Find the rows of a loop's timeline at which a gradient is reused, lost or wrongly clipped."""

from typing import NamedTuple

from torchclinic.facts.loop_timeline import CLIP_NORM, CLIP_VALUE, EARLIER, Call, FaultKind
from torchclinic.words import listing


class Fault(NamedTuple):
    kind: FaultKind
    sentence: str


def find_faults(calls: list[Call]) -> dict[int, Fault]:
    """Return the faults by the index of their row."""
    faults, steps = {}, 0
    for index, call in enumerate(calls):
        steps += call.stepped
        is_clipping = call.name in (CLIP_NORM, CLIP_VALUE)
        is_new = [number not in call.used for number in call.passes]
        if call.lost and any(later.stepped for later in calls[index:]):
            sentence = f"The gradient of {_named(call.lost)} is cleared before a step uses it"
            faults[index] = Fault("cleared", sentence)
        elif call.stepped and not call.passes:
            faults[index] = Fault("empty step", f"Step {steps} has no gradient to follow")
        elif call.stepped and EARLIER in call.passes:
            sentence = f"Step {steps} uses a gradient that was there before the loop began"
            faults[index] = Fault("reused", sentence)
        elif call.stepped and not all(is_new):
            old = _named(tuple(number for number in call.passes if number in call.used))
            faults[index] = Fault("reused", f"Step {steps} uses the gradient of {old} again")
        elif is_clipping and not any(is_new):
            sentence = "Clipping runs when there is no new gradient to clip"
            faults[index] = Fault("idle clipping", sentence)
        # A limit that was multiplied by the scale is sound, and seldom cuts this much.
        elif (
            is_clipping
            and call.is_scaled
            and call.gradient_norm < calls[index - 1].gradient_norm / 100
        ):
            sentence = "Clipping cuts a gradient that still includes the scaler's factor"
            faults[index] = Fault("scaled clipping", sentence)
    return faults


def _named(passes: tuple[int, ...]) -> str:
    if len(passes) > 3:
        return f"{len(passes)} backward passes"
    return f"backward pass{'es' * (len(passes) > 1)} {listing([str(n) for n in passes])}"
