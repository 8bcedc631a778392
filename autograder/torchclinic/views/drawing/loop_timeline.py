"""Draw a training loop as a table: a row for each call, and a column for each kind of state."""

from itertools import pairwise

from torchclinic.facts.loop_faults import find_faults
from torchclinic.facts.loop_timeline import BACKWARD, EARLIER, FORWARD, SCALER_STEP, Call, Timeline
from torchclinic.views.drawing.diagram import (
    HEAD,
    ROW,
    Diagram,
    band,
    blank_diagram,
    headings,
    row_middle,
)
from torchclinic.views.drawing.figure import Figure
from torchclinic.views.drawing.palette import BAD, GOOD, INK, MUTED, WARN, WIDTH
from torchclinic.words import count, listing

# The columns' edges, in inches. The norm and the learning rate are aligned on their right edges.
CALL, PASSES, NORM, WEIGHTS, MODE, RATE = 0.18, 1.95, 4.2, 4.42, 5.82, WIDTH
CHIP, CHIP_PITCH, CHIP_HEIGHT, MOST_CHIPS = 0.3, 0.34, 0.19, 4
_MODES = {"train": "training mode", "eval": "evaluation mode", "mixed": "a mixture of modes"}


def draw_timeline(timeline: Timeline) -> Figure:
    calls = timeline.calls
    found = find_faults(calls).items()
    faults = {row: fault.sentence for row, fault in found if fault.kind in timeline.marks}
    sentences = [*list(faults.values())[:1], *_summary(timeline)]
    diagram = blank_diagram(
        sentences[0],
        height=HEAD + ROW * max(len(calls), 1),
        subtitle="Time runs downwards. Each row shows the state just after its call.",
        note=_note(timeline),
        description=". ".join(sentences),
    )
    headings(
        diagram,
        [
            (CALL, "Call", "left"),
            (PASSES, "In .grad", "left"),
            (NORM, "Its norm", "right"),
            (WEIGHTS, "Weights", "left"),
            (MODE, "Mode", "left"),
            (RATE, "Learning rate", "right"),
        ],
    )
    for index, call in enumerate(calls):
        y = row_middle(index)
        if index in faults:
            band(diagram, y, BAD)
            diagram.text(0, y, BAD.mark, color=BAD.ink)
        diagram.text(CALL, y, call.name, size=8.5, mono=True, width=PASSES - CALL - 0.1)
        _draw_passes(diagram, y, call)
        _draw_state(diagram, y, call, calls[max(index - 1, 0)])
    return diagram.figure


def _summary(timeline: Timeline) -> list[str]:
    """Return sentences on the passes, the mode and the learning rate, the most telling first."""
    calls = timeline.calls
    if not calls:
        return ["The loop made no call on this model or optimizer"]
    forward, backward = (sum(call.name == name for call in calls) for name in (FORWARD, BACKWARD))
    steps = sum(call.stepped for call in calls)
    parts = [
        f"{forward} forward pass{'es' * (forward != 1)}",
        f"{backward} backward pass{'es' * (backward != 1)}",
        count(steps, "step"),
    ]
    is_whole = timeline.later_calls == 0
    subject = "The loop makes" if is_whole else f"The first {len(calls)} calls make"
    sentences = [f"{subject} {listing(parts)}"]
    if modes := dict.fromkeys(_MODES[call.mode] for call in calls if call.name == FORWARD):
        sentence = f"The model runs in {listing(list(modes))}"
        if is_whole and [_MODES[calls[-1].mode]] != list(modes):
            sentence += f", and is left in {_MODES[calls[-1].mode]}"
        # In a loop that does not train, such as validation, the mode is the finding.
        sentences.insert(1 if backward or steps else 0, sentence)
    if changes := sum(a.rates != b.rates for a, b in pairwise(calls)):
        sentences.append(f"The learning rate changes {count(changes, 'time')}")
    return sentences


def _note(timeline: Timeline) -> str:
    notes = ["Bold marks what a call changed."]
    if any(call.passes for call in timeline.calls):
        notes.append("Each box is the gradient of one backward pass, and .grad holds their sum.")
    if any(call.used.intersection(call.passes) for call in timeline.calls):
        notes.append("A dashed box is left over from an earlier step.")
    if any(call.is_scaled for call in timeline.calls):
        notes.append("A norm marked * still includes the scaler's factor.")
    if any(call.moved is None for call in timeline.calls):
        notes.append("The model is large, so the change in its weights was not measured.")
    if timeline.later_calls is None:
        notes.append("The rows begin at the model's first call, and leave out the rest of the run.")
    elif timeline.later_calls:
        notes.append(f"The figure leaves out {count(timeline.later_calls, 'later call')}.")
    return " ".join(notes)


def _draw_passes(diagram: Diagram, y: float, call: Call) -> None:
    if not call.passes:
        text, color = ("cleared unused", INK) if call.lost else ("nothing", MUTED)
        diagram.text(PASSES, y, text, color=color, size=8.5, bold=bool(call.lost))
    x, shown = PASSES, call.passes
    if len(shown) > MOST_CHIPS:
        shown = shown[1 - MOST_CHIPS :]
        diagram.text(x, y, f"{len(call.passes) - len(shown)} +", color=MUTED, size=8.5)
        x += CHIP_PITCH
    for number in shown:
        is_used = number in call.used
        tone = WARN if is_used else GOOD
        diagram.box(x, y - CHIP_HEIGHT / 2, CHIP, CHIP_HEIGHT, tone=tone, dashed=is_used)
        label = "old" if number == EARLIER else str(number)
        diagram.text(x + CHIP / 2, y, label, size=8, align="center")
        x += CHIP_PITCH


def _draw_state(diagram: Diagram, y: float, call: Call, previous: Call) -> None:
    def write(x: float, text: str, changed: bool, width: float) -> None:
        diagram.text(
            x,
            y,
            text,
            color=INK if changed else MUTED,
            size=8.5,
            bold=changed,
            align="right" if x in (NORM, RATE) else "left",
            width=width,
        )

    if call.passes:
        norm = _number(call.gradient_norm)
        changed = norm != _number(previous.gradient_norm)
        write(NORM, norm + "*" * call.is_scaled, changed, 0.85)
    if call.moved:
        write(WEIGHTS, f"moved {_number(call.moved)}", True, 1.35)
    elif call.buffers_changed:
        write(WEIGHTS, "buffers changed", True, 1.35)
    elif call.name == SCALER_STEP and not call.stepped:
        write(WEIGHTS, "step skipped", True, 1.35)
    elif call.moved is None:
        write(WEIGHTS, "not measured", False, 1.35)
    else:
        write(WEIGHTS, "same", False, 1.35)
    without_graph = ", no_grad" if call.name == FORWARD and not call.records_graph else ""
    write(MODE, call.mode + without_graph, call.mode != previous.mode, 1.1)
    rates = [_number(rate) for rate in dict.fromkeys(call.rates)]
    write(RATE, "".join(rates[:1]) + ", …" * (len(rates) > 1), call.rates != previous.rates, 0.75)


def _number(value: float) -> str:
    if 1000 <= value < 1e7:
        return f"{value:,.0f}"
    return f"{value:.3g}" if value >= 0.01 else f"{value:.2g}"
