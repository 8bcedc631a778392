"""Visible checks, hints and fixtures for lesson 1."""

from support import (
    actor_critic,
    catch_stale,
    checkpoint,
    move_training,
    snapshot,
    swap_head,
    untangle,
)
from torchclinic.checks import Lesson

__all__ = ["lesson"]

lesson = Lesson(
    "Lesson 1: Training goes wrong after a save, a copy or a move",
    [
        untangle.exercise,
        checkpoint.exercise,
        snapshot.exercise,
        swap_head.exercise,
        move_training.exercise,
        actor_critic.exercise,
        catch_stale.exercise,
    ],
)
