"""The lesson's own figures: what became of a search's trials, and what a subtraction compared."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from support.search import CRASHED, RIGHT, WRONG, Run
from torchclinic.views import style

TONES = {CRASHED: style.BAD, WRONG: style.WARN, RIGHT: style.GOOD}
LEFT, TOP, CELL, GAP = 1.0, 0.52, 0.56, 0.07


def search_grid(runs: Sequence[Run], name: str = "") -> Any:
    """Draw each trial where its settings put it: crashed, ran with wrong settings, or right."""
    latents, hiddens = (sorted({run.asked[axis] for run in runs}) for axis in (0, 1))
    counts = Counter(run.outcome for run in runs)
    words = {CRASHED: "crashed", WRONG: "ran with wrong settings", RIGHT: "ran as asked"}
    tally = ", ".join(f"{counts[kind]} {words[kind]}" for kind in words if counts[kind])
    title = f"Of {len(runs)} trials, {tally}"
    if len(counts) == 1:
        title = f"All {tally.replace(' ', ' trials ', 1)}"
    note = "The sizes that a trial built are read from its weights, not from its config."
    if counts[CRASHED]:
        note += " A crashed trial shows what its error said."
    card = style.new_diagram(
        title,
        subtitle=name,
        description=f"{name}. {title}" if name else title,
        height=TOP + len(latents) * (CELL + GAP),
        note=note,
    )
    pitch = (style.WIDTH - LEFT + GAP) / len(hiddens)
    heading: dict[str, Any] = {"color": style.MUTED, "size": 8.5, "align": "center"}
    card.text((LEFT + style.WIDTH) / 2, 0.1, "hidden size asked for", **heading)
    card.text(LEFT / 2 - GAP, 0.26, "latent size\nasked for", **heading)
    for column, hidden in enumerate(hiddens):
        middle = LEFT + column * pitch + (pitch - GAP) / 2
        card.text(middle, 0.35, str(hidden), bold=True, align="center")
    for row, latent in enumerate(latents):
        middle = TOP + row * (CELL + GAP) + CELL / 2
        card.text(LEFT / 2 - GAP, middle, str(latent), bold=True, align="center")

    longest = max(len(run.losses) for run in runs)
    for run in runs:
        x = LEFT + hiddens.index(run.asked[1]) * pitch
        y = TOP + latents.index(run.asked[0]) * (CELL + GAP)
        tone, width = TONES[run.outcome], pitch - GAP
        card.box(x, y, width, CELL, tone=tone, dashed=run.outcome == CRASHED)
        verdict, detail = _captions(run, longest)
        look: dict[str, Any] = {"align": "center", "size": 8.5, "width": width - 0.08}
        card.text(x + width / 2, y + 0.18, f"{tone.mark} {verdict}", color=tone.ink, **look)
        card.text(x + width / 2, y + 0.39, detail, mono=True, **look)
    return card.figure


def _captions(run: Run, longest: int) -> tuple[str, str]:
    if run.error or run.built is None:
        shapes = re.search(r"\d+x\d+ and \d+x\d+", run.error)
        return "crashed", shapes[0] if shapes else run.error.partition(":")[0]
    loss = f"loss {run.losses[-1]:.4f}"
    if len(run.losses) < longest:
        loss += f", stopped at epoch {len(run.losses)}"
    sizes = zip(("latent", "hidden"), run.built, run.asked, strict=True)
    wrong = [f"{name} {built}" for name, built, asked in sizes if built != asked]
    if len(wrong) == 2:
        return "built {} and {}".format(*run.built), loss
    return f"built {wrong[0]}" if wrong else "right", loss


def broadcast_table(column: Tensor, flat: Tensor) -> Any:
    """Draw `column - flat` for a few predictions of shape (N, 1) and targets of shape (N,)."""
    errors, count = column - flat, len(flat)
    card = style.new_diagram(
        f"{tuple(column.shape)} minus {tuple(flat.shape)} has shape {tuple(errors.shape)}",
        subtitle=f"You meant {count} comparisons, and the loss is a mean over {errors.numel()}",
        height=0.55 + 0.4 * count + 0.3,
    )
    left, pitch = 1.6, 4.8 / count
    card.text(left + 2.4, 0.1, "targets", color=style.MUTED, size=8.5, align="center")
    card.text(left - 0.25, 0.35, "predictions", color=style.MUTED, size=8.5, align="right")
    for j, target in enumerate(flat.tolist()):
        card.text(
            left + (j + 0.5) * pitch - GAP / 2, 0.35, f"{target:g}", bold=True, align="center"
        )
    for i, row in enumerate(errors.tolist()):
        y = 0.55 + 0.4 * i
        card.text(left - 0.25, y + 0.165, f"{column[i].item():g}", bold=True, align="right")
        for j, error in enumerate(row):
            tone = style.GOOD if i == j else style.WARN
            card.box(left + j * pitch, y, pitch - GAP, 0.33, f"{tone.mark} {error:g}", tone=tone)
    y = 0.55 + 0.4 * count + 0.15
    taken = card.badge(left, y, "against its own target", style.GOOD)
    card.badge(left + taken + 0.4, y, "against another example's target", style.WARN)
    return card.figure
