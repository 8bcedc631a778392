"""LMS archives, rosters and damaged notebooks in; readable submissions out."""

from .importing import import_archive
from .ledger import feedback_name
from .limits import MAX_ARCHIVE_BYTES, MAX_NOTEBOOK_BYTES, MAX_SUBMISSION_BYTES, Unreadable
from .notebook import read_notebook
from .report import ImportReport, Placed, SetAside, Student
from .roster import Roster, read_roster
from .submission import Submission, read_file, read_submission

__all__ = [
    "MAX_ARCHIVE_BYTES",
    "MAX_NOTEBOOK_BYTES",
    "MAX_SUBMISSION_BYTES",
    "ImportReport",
    "Placed",
    "Roster",
    "SetAside",
    "Student",
    "Submission",
    "Unreadable",
    "feedback_name",
    "import_archive",
    "read_file",
    "read_notebook",
    "read_roster",
    "read_submission",
]
