"""Measure and wrap text, and keep it literal: a `$` in a name is a dollar sign."""

from functools import cache, partial
from typing import Any

from matplotlib import rc_context
from matplotlib.backends.backend_agg import get_hinting_flag
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.ft2font import FT2Font

from torchclinic.views.style import INK
from torchclinic.words import shorten

DPI = 200  # shown at half size, so that it is crisp on a dense screen
# At that size hinting shows no gain, and takes a quarter of a figure's time.
unhinted = partial(rc_context, {"text.hinting": "no_hinting"})
with unhinted():
    _NO_HINTING = get_hinting_flag()  # its name differs between versions


def _properties(mono: bool, bold: bool, size: float = 10) -> FontProperties:
    # matplotlib ships DejaVu, so that a figure measures the same on every machine.
    family = "DejaVu Sans Mono" if mono else "DejaVu Sans"
    weight = "bold" if bold else "normal"
    return FontProperties(
        family=[family],
        style="normal",
        variant="normal",
        weight=weight,
        stretch="normal",
        size=size,
    )


@cache
def _face(mono: bool, bold: bool) -> FT2Font:
    return FT2Font(findfont(_properties(mono, bold)))


@cache
def _has_glyph(char: str, mono: bool, bold: bool) -> bool:
    return char.isprintable() and bool(_face(mono, bold).get_char_index(ord(char)))


@cache
def _advance(char: str, size: float, mono: bool, bold: bool) -> float:
    """A character's width in inches."""
    face = _face(mono, bold)
    face.set_size(size, DPI)
    # Where the next one starts. `horiAdvance` is in other units before matplotlib 3.11.
    starts = face.set_text(f"{char}|", flags=_NO_HINTING)
    return float(starts[-1][0]) / 64 / DPI


def literal(text: str, mono: bool = False, bold: bool = False) -> str:
    """Escape what the font lacks, which would otherwise be a row of equal empty boxes."""
    return "".join(
        char if char == "\n" or _has_glyph(char, mono, bold) else ascii(char)[1:-1] for char in text
    )


def font(size: float, color: str = INK, mono: bool = False, bold: bool = False) -> dict[str, Any]:
    """Keywords for matplotlib text that the user's rcParams cannot alter."""
    properties = _properties(mono, bold, size)
    return {"fontproperties": properties, "color": color, "parse_math": False, "usetex": False}


def measure(text: str, size: float, mono: bool = False, bold: bool = False) -> float:
    """The width of the longest line, in inches."""
    lines = literal(text, mono, bold).split("\n")
    return max(sum(_advance(char, size, mono, bold) for char in line) for line in lines)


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
