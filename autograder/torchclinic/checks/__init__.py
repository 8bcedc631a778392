"""Checks, hints and progress: what a lesson's `support/` and hidden tests are written with."""

from torchclinic.checks.demos import raises
from torchclinic.checks.exercise import Exercise
from torchclinic.checks.failures import NotAttempted, Wrong, diagnose, is_close, require_type
from torchclinic.checks.lesson import Lesson

__all__ = [
    "Exercise",
    "Lesson",
    "NotAttempted",
    "Wrong",
    "diagnose",
    "is_close",
    "raises",
    "require_type",
]
