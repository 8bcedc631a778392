"""Draw the range of values and the size of gradients, layer by layer and step by step."""

import math
from collections.abc import Callable
from itertools import groupby

from torchclinic.facts.value_ranges import Layer, Ranges, Span, finding, number_text
from torchclinic.views.drawing.diagram import HEAD, Diagram, blank_diagram, headings
from torchclinic.views.drawing.figure import Figure
from torchclinic.views.drawing.palette import BAD, GOOD, INK, MUTED, NEUTRAL, SHARED, WARN, Tone
from torchclinic.words import count

_ROW, _STRIP_HEIGHT, _STRIP_WIDTH = 0.52, 0.42, 1.85
_VALUES_AT, _GRADIENTS_AT = 1.15, 4.65
_MOST_ROWS = 12
_MOST_DECADES = 8  # Gradients that are smaller still are drawn at the foot of their strip.

# Maps a span to the bottom and top of its band, as shares of the strip's height.
Scale = Callable[[Span], tuple[float, float]]


def draw_ranges(ranges: Ranges) -> Figure:
    layers = _shown(ranges.layers, ranges.subject)
    note = (
        "Each strip runs from the first step to the last. A band of values reaches from the "
        "lowest number to the highest, and the line marks 0. All the strips of a column share one "
        "logarithmic scale."
    )
    if ranges.first_fault:
        note += f" {BAD.mark} Hatched steps hold a NaN or an infinity."
    if hidden := len(ranges.layers) - len(layers):
        note += f" Not shown: {count(hidden, 'layer')}."
    title, height = ranges.title or finding(ranges), HEAD + _ROW * len(layers) + 0.2
    diagram = blank_diagram(title, height=height, subtitle=ranges.subtitle, note=note)
    headings(
        diagram,
        [
            (0, "layer", "left"),
            (_VALUES_AT, "values that come out", "left"),
            (_VALUES_AT + _STRIP_WIDTH + 0.08, "first and last step", "left"),
            (_GRADIENTS_AT, "largest gradient", "left"),
            (_GRADIENTS_AT + _STRIP_WIDTH + 0.08, "first, last", "left"),
        ],
    )
    value_scale, gradient_scale = _value_scale(layers), _gradient_scale(layers)
    for index, layer in enumerate(layers):
        top = HEAD + index * _ROW
        middle = top + _STRIP_HEIGHT / 2
        y, is_subject = middle - 0.08 * bool(layer.kind), layer.name == ranges.subject
        color = BAD.ink if is_subject else INK
        diagram.text(0, y, layer.name, color=color, mono=True, bold=is_subject, width=1.1)
        diagram.text(0, middle + 0.09, layer.kind, color=MUTED, size=8.5, width=1.1)
        _strip(diagram, _VALUES_AT, top, layer.values, ranges.steps, value_scale, GOOD)
        diagram.line(
            (_VALUES_AT, middle), (_VALUES_AT + _STRIP_WIDTH, middle), color=INK, weight=0.4
        )
        _ends(diagram, _VALUES_AT, middle, layer.values, str)
        if layer.gradients:
            _strip(
                diagram, _GRADIENTS_AT, top, layer.gradients, ranges.steps, gradient_scale, SHARED
            )
            _ends(diagram, _GRADIENTS_AT, middle, layer.gradients, _size_text)
            if not any(span.size for span in layer.gradients.values()):
                centre = _GRADIENTS_AT + _STRIP_WIDTH / 2
                diagram.badge(centre, middle, "always 0", WARN, align="center")
        else:
            diagram.text(_GRADIENTS_AT, middle, "none recorded", color=MUTED, size=8.5)
    foot = HEAD + _ROW * len(layers) + 0.03
    for left in (_VALUES_AT, _GRADIENTS_AT):
        diagram.text(left, foot, f"step {ranges.first_step}", color=MUTED, size=8.5)
        if ranges.steps > 1:
            last = f"{ranges.first_step + ranges.steps - 1:,}"
            diagram.text(left + _STRIP_WIDTH, foot, last, color=MUTED, size=8.5, align="right")
    return diagram.figure


def _shown(layers: list[Layer], subject: str) -> list[Layer]:
    """Keep evenly spaced layers of a deep model, the subject, and the layer that went bad first."""
    if len(layers) <= _MOST_ROWS:
        return layers
    kept = {round(row * (len(layers) - 1) / (_MOST_ROWS - 1)) for row in range(_MOST_ROWS)}
    kept |= {index for index, layer in enumerate(layers) if layer.name == subject}
    faults = [
        (step, index)
        for index, layer in enumerate(layers)
        for step, span in layer.values.items()
        if not span.is_finite
    ]
    if faults:
        kept.add(min(faults)[1])
    return [layers[index] for index in sorted(kept)]


def _value_scale(layers: list[Layer]) -> Scale:
    sizes = [span.size for layer in layers for span in layer.values.values() if span.is_finite]
    reach = 2 * math.asinh(max([1.0, *sizes]))
    return lambda span: (0.5 + math.asinh(span.low) / reach, 0.5 + math.asinh(span.high) / reach)


def _gradient_scale(layers: list[Layer]) -> Scale:
    spans = [span for layer in layers for span in layer.gradients.values()]
    powers = [math.log10(span.size) for span in spans if span.is_finite and span.size] or [0.0]
    foot = max(min(powers), max(powers) - _MOST_DECADES) - 0.5

    def scale(span: Span) -> tuple[float, float]:
        power = math.log10(span.size) if span.size else foot
        return 0.0, max(power - foot, 0) / (max(powers) - foot)

    return scale


def _strip(
    diagram: Diagram,
    left: float,
    top: float,
    spans: dict[int, Span],
    steps: int,
    scale: Scale,
    tone: Tone,
) -> None:
    pitch, foot = _STRIP_WIDTH / steps, top + _STRIP_HEIGHT
    diagram.box(left, top, _STRIP_WIDTH, _STRIP_HEIGHT, tone=NEUTRAL, outline=False)
    for is_finite, group in groupby(
        range(steps), lambda s: spans[s].is_finite if s in spans else None
    ):
        stretch = list(group)
        if is_finite:
            xs = [left + (step + edge) * pitch for step in stretch for edge in (0, 1)]
            bands = [scale(spans[step]) for step in stretch for _ in (0, 1)]
            lows, highs = ([foot - band[end] * _STRIP_HEIGHT for band in bands] for end in (0, 1))
            diagram.axes.fill_between(xs, lows, highs, color=tone.ink, alpha=0.55, linewidth=0.5)
        elif is_finite is not None:
            start, width = left + stretch[0] * pitch, len(stretch) * pitch
            diagram.box(start, top, width, _STRIP_HEIGHT, tone=BAD, hatched=True)


def _ends(
    diagram: Diagram, left: float, y: float, spans: dict[int, Span], text: Callable[[Span], str]
) -> None:
    for step, offset in ((min(spans), -0.09), (max(spans), 0.09)):
        color = INK if spans[step].is_finite else BAD.ink
        diagram.text(
            left + _STRIP_WIDTH + 0.08, y + offset, text(spans[step]), color=color, size=8.5
        )


def _size_text(span: Span) -> str:
    return number_text(span.size) if span.is_finite else str(span)
