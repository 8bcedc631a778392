"""How much we read, and the error for a file that we cannot."""

from ..errors import InputError

MB = 1_000_000
MAX_NOTEBOOK_BYTES = 100 * MB
"""The limit for a notebook, and for any other single file that is read for grading."""
MAX_SUBMISSION_BYTES = 250 * MB
MAX_SUBMISSION_FILES = 2_000
MAX_FOLDER_DEPTH = 20
MAX_ARCHIVE_BYTES = 2_000 * MB
"""What one import may unpack to, zips inside it included."""
MAX_ARCHIVE_FILES = 50_000
MAX_ZIP_DEPTH = 3


class Unreadable(InputError):
    """A file that was handed in cannot be read. The fault is the file's, not the grader's."""


def in_words(size: int) -> str:
    """A size as people write it: `100 MB`."""
    for unit, scale in (("GB", 1000 * MB), ("MB", MB), ("kB", 1000)):
        if size >= scale:
            return f"{round(size / scale, 1):g} {unit}"
    return f"{size} bytes"
