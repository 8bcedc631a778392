"""LMS archives, rosters and damaged notebooks in; readable submissions out."""

from .limits import MAX_NOTEBOOK_BYTES, MAX_SUBMISSION_BYTES, Unreadable
from .notebook import read_notebook
from .submission import Submission, read_file, read_submission

__all__ = [
    "MAX_NOTEBOOK_BYTES",
    "MAX_SUBMISSION_BYTES",
    "Submission",
    "Unreadable",
    "read_file",
    "read_notebook",
    "read_submission",
]
