"""Lesson 5's visible checks and hints. You may read them: they hold no answers."""

from support import (
    apply_trial,
    conv_classifier,
    epoch_mean,
    first_mismatch,
    read_error,
    regression_loss,
    set_option,
)
from torchclinic.checks import Lesson

__all__ = ["lesson"]

lesson = Lesson(
    "Lesson 5: It trains alone, but the search crashes",
    [
        read_error.exercise,
        first_mismatch.exercise,
        apply_trial.exercise,
        set_option.exercise,
        conv_classifier.exercise,
        regression_loss.exercise,
        epoch_mean.exercise,
    ],
)
