"""Measure and wrap text, and keep it literal: a `$` in a name is a dollar sign."""

from functools import cache
from typing import Any

from matplotlib.font_manager import FontProperties, findfont
from matplotlib.ft2font import FT2Font

from torchclinic.views._analysis.words import shorten
from torchclinic.views.style import INK


def _properties(mono: bool, bold: bool, size: float = 10) -> FontProperties:
    # matplotlib ships DejaVu, so that a figure measures the same on every machine.
    family = "DejaVu Sans Mono" if mono else "DejaVu Sans"
    weight = "bold" if bold else "normal"
    return FontProperties([family], "normal", "normal", weight, "normal", size)


@cache
def _face(mono: bool, bold: bool) -> FT2Font:
    face = FT2Font(findfont(_properties(mono, bold)))
    face.set_size(100, 72)
    return face


@cache
def _advance(char: str, mono: bool, bold: bool) -> float | None:
    """A character's width in ems, or None if the font cannot show it."""
    face = _face(mono, bold)
    if not char.isprintable() or not face.get_char_index(ord(char)):
        return None
    unit = face.load_char(ord("0")).linearHoriAdvance
    return face.load_char(ord(char)).linearHoriAdvance / unit * _zero_width(mono, bold)


def _zero_width(mono: bool, bold: bool) -> float:
    return 0.602 if mono else 0.696 if bold else 0.636


def literal(text: str, mono: bool = False, bold: bool = False) -> str:
    """Escape what the font lacks, which would otherwise be a row of equal empty boxes."""
    return "".join(
        char if char == "\n" or _advance(char, mono, bold) is not None else ascii(char)[1:-1]
        for char in text
    )


def font(size: float, color: str = INK, mono: bool = False, bold: bool = False) -> dict[str, Any]:
    """Keywords for matplotlib text that the user's rcParams cannot alter."""
    properties = _properties(mono, bold, size)
    return {"fontproperties": properties, "color": color, "parse_math": False, "usetex": False}


def measure(text: str, size: float, mono: bool = False, bold: bool = False) -> float:
    """The width of the longest line, in inches."""
    lines = literal(text, mono, bold).split("\n")
    return max(sum(_advance(c, mono, bold) or 0 for c in line) for line in lines) * size / 72


def fit(text: str, width: float, size: float, mono: bool = False, bold: bool = False) -> str:
    """Shorten each line from its middle until it fits."""
    lines = []
    for line in literal(text, mono, bold).split("\n"):
        length = min(len(line), 300)
        while length > 1 and measure(shorten(line, length), size, mono, bold) > width + 1e-6:
            length -= 1
        lines.append(shorten(line, length))
    return "\n".join(lines)


def wrap(
    text: str, width: float, size: float, mono: bool = False, bold: bool = False, most: int = 4
) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and measure(f"{lines[-1]} {word}", size, mono, bold) <= width:
            lines[-1] += " " + literal(word, mono, bold)
        elif len(lines) == most:
            lines[-1] = lines[-1][:-2] + " …"
            break
        else:
            lines.append(fit(word, width, size, mono, bold))
    return lines
