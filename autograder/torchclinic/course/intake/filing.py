"""The only writes to `submitted/`. A folder is built elsewhere, and arrives by a rename."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from torchclinic.course.files import digest
from torchclinic.course.intake.folders import open_plain, walk
from torchclinic.course.intake.names import nfc, safe_file_name
from torchclinic.course.intake.timestamps import TIMESTAMP_FILE
from torchclinic.course.intake.unpacking import Item
from torchclinic.errors import InputError


@dataclass(frozen=True)
class Cabinet:
    """One lesson's folders in a course. Use it under the import lock."""

    submitted: Path
    private: Path
    """The course's `.clinic` folder."""
    lesson: str

    def folder(self, student_id: str) -> Path:
        """Where a student's work belongs."""
        return self.submitted / student_id / self.lesson

    def refuse_links(self, student_id: str) -> None:
        """Raises `InputError` if writing this student's work would go through a link."""
        for path in (self.folder(student_id).parent, self.folder(student_id)):
            if path.is_symlink() or (path.exists() and not path.is_dir()):
                raise InputError(f"{path} is a link or a file; move it away, and import again.")

    def holds(self, student_id: str, files: dict[str, Item]) -> bool:
        """Whether the student's folder has these files, and no other but a time that they lack."""
        present = _digests(self.folder(student_id))
        if TIMESTAMP_FILE not in files:
            present.pop(TIMESTAMP_FILE, None)
        return present == {path: item.digest for path, item in files.items()}

    def has_moved_on(self, student_id: str, files: dict[str, Item]) -> bool:
        """Whether these files were once the student's work, and others have taken their place."""
        work, folder = _work(files), self.folder(student_id)
        if not folder.exists() or work == _work_in(folder):
            return False
        shelved = (self.private / "replaced" / self.lesson / student_id).glob("*")
        return self._receipt(student_id, work).exists() or work in map(_work_in, shelved)

    def note_filed(self, student_id: str, files: dict[str, Item]) -> None:
        """So that the files are known again, even if they are then replaced by hand."""
        receipt = self._receipt(student_id, _work(files))
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()

    def _receipt(self, student_id: str, work: str) -> Path:
        return self.private / "filed" / self.lesson / f"{student_id}-{work[:16]}"

    def put(self, student_id: str, files: dict[str, Item]) -> Path | None:
        """Make `files` the student's work. Returns where any earlier work now is."""
        ready = draft = self._staging / "draft"
        draft.mkdir(parents=True)
        for path, item in files.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(item.stored, draft / path)
        if self.folder(student_id).exists():  # a swap takes two steps, which `tidy` can finish
            _move(draft, ready := self._staging / "ready" / student_id / self.lesson)
        previous = self._shelve(student_id)
        _move(ready, self.folder(student_id))
        return previous

    def retire(self, student_id: str) -> Path | None:
        """Take away the work filed under an id that is no longer used."""
        previous = self._shelve(student_id)
        with suppress(OSError):  # It stays if it holds other lessons.
            self.folder(student_id).parent.rmdir()
        return previous

    def keep(self, item: Item, shelf: str) -> Path:
        """Keep a file that is in nobody's folder, once however often it is imported."""
        name = safe_file_name(item.origin.replace("/", "__"))
        path = self.private / shelf / self.lesson / item.digest[:12] / name
        if not path.exists():
            self._staging.mkdir(parents=True, exist_ok=True)
            _move(Path(shutil.copyfile(item.stored, self._staging / "file")), path)
        return path

    def tidy(self) -> None:
        """Finish a swap that a kill cut in two, and clear the staging folder."""
        for ready in list(self._staging.glob("ready/*/*")):
            folder = self.submitted / ready.parent.name / ready.name
            if not (folder.exists() or folder.is_symlink() or folder.parent.is_symlink()):
                _move(ready, folder)
        if self._staging.exists():
            shutil.rmtree(self._staging)

    @property
    def _staging(self) -> Path:
        return self.private / "import-staging"

    def _shelve(self, student_id: str) -> Path | None:
        if not self.folder(student_id).exists():
            return None
        shelf = self.private / "replaced" / self.lesson / student_id
        place = next(shelf / str(n) for n in count(1) if not (shelf / str(n)).exists())
        _move(self.folder(student_id), place)
        return place


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _digests(folder: Path) -> dict[str, str]:
    digests = {}
    for found in (found for found in walk(folder) if not found.clutter):
        digests[nfc(found.path)] = found.refusal or ""
        if not found.refusal:
            with open_plain(folder / found.path) as file:
                digests[nfc(found.path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def _work(files: dict[str, Item]) -> str:
    return _without_time({path: item.digest for path, item in files.items()})


def _work_in(folder: Path) -> str:
    return _without_time(_digests(folder))


def _without_time(digests: dict[str, str]) -> str:
    return digest({path: d.encode() for path, d in digests.items() if path != TIMESTAMP_FILE})
