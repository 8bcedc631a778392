"""Merge a newer release of the lessons into a course, each lesson whole or not at all."""

from dataclasses import dataclass, field
from pathlib import Path

from torchclinic.course.data.folder import Course
from torchclinic.course.data.layout import SOURCE_DIRECTORY
from torchclinic.course.files import Files, digest, packed, read_files, replace_file, unpacked
from torchclinic.course.git import fetched
from torchclinic.course.lessons.merging import has_markers, likeliest_base, merge
from torchclinic.course.lessons.repository import BASE, equip, written_files
from torchclinic.course.workflows.create import lessons_in
from torchclinic.course.workflows.release import release
from torchclinic.errors import InputError

CONFLICTS = "conflicts"


@dataclass
class Updated:
    name: str  # of a lesson, or of a file beside the lessons
    changed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    conflicts: dict[Path, str] = field(default_factory=dict)  # files to settle, and their text
    refusal: str = ""


def update(course: Course, source: str) -> list[Updated]:
    folder, stored = course.root / course.directory.source_directory, course.root / BASE
    with course.locked(), fetched(source, history=not stored.exists()) as checkout:
        ours, theirs = (
            written_files(read_files(folder)),
            written_files(lessons_in(checkout, source)),
        )
        if stored.exists():
            base = unpacked(stored.read_bytes())
        else:
            base = written_files(likeliest_base(checkout / SOURCE_DIRECTORY, ours))
        equip(course)
        results = []
        for name in sorted({path.partition("/")[0] for path in theirs}):
            old, own, new = (_part(files, name) for files in (base, ours, theirs))
            if old != new and (own or not old):  # a lesson that was deleted stays deleted
                results.append(result := _update(course, folder, name, old, own, new))
                if result.conflicts or result.refusal:
                    continue
            base = {path: data for path, data in base.items() if path not in old} | new
        replace_file(stored, packed(base))
    return results


def _part(files: Files, name: str) -> Files:
    return {path: data for path, data in files.items() if path.partition("/")[0] == name}


def _update(course: Course, folder: Path, name: str, old: Files, own: Files, new: Files) -> Updated:
    merged = merge(old, own, new)
    result, files, settled = Updated(name, kept=merged.kept), dict(merged.files), []
    for path in merged.conflicts:
        # Named for its text, so that a settlement is never applied to other edits than it saw.
        aside = course.root / CONFLICTS / digest({path: files[path]})[:8] / path
        if not aside.exists():
            replace_file(aside, files[path])
        files[path] = aside.read_bytes()
        settled.append(aside)
        if has_markers(files[path]):
            result.conflicts[aside] = files[path].decode(errors="replace")
    if result.conflicts:
        return result
    _change(folder, own, files)
    try:
        release(course, [lesson for lesson in course.lessons() if lesson == name])
    except BaseException as error:
        _change(folder, files, own)
        if not isinstance(error, InputError):
            raise
        result.refusal = str(error)
        return result
    for aside in settled:
        _remove(aside, course.root)
    result.changed = [path for path in sorted(own | files) if own.get(path) != files.get(path)]
    return result


def _change(folder: Path, before: Files, after: Files) -> None:
    for path in before.keys() - after.keys():
        _remove(folder / path, folder)
    for path, data in after.items():
        if before.get(path) != data:
            replace_file(folder / path, data)


def _remove(file: Path, top: Path) -> None:
    file.unlink()
    for parent in file.parents:
        if parent == top or any(parent.iterdir()):
            break
        parent.rmdir()
