"""Visible checks, hints, fixtures and figures for the lesson on state dict prefixes."""

from support import (
    keep_best,
    load_anywhere,
    load_backbone,
    load_in_place,
    portable_state,
    strip_prefix,
    unwrap_keys,
)
from torchclinic.checks import Lesson

__all__ = ["lesson"]

lesson = Lesson(
    "Lesson 4: The checkpoint that will not load",
    [
        load_in_place.exercise,
        strip_prefix.exercise,
        unwrap_keys.exercise,
        portable_state.exercise,
        load_backbone.exercise,
        load_anywhere.exercise,
        keep_best.exercise,
    ],
)
