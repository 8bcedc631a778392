"""Import a download: unpack, sort by sender, identify, and only then write."""

import io
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from filelock import FileLock

from torchclinic.course.data.folder import Course
from torchclinic.course.data.limits import MAX_ARCHIVE_BYTES, Unreadable
from torchclinic.course.grading.notebook_file import read_notebook
from torchclinic.course.intake import ledger
from torchclinic.course.intake.directory import Directory
from torchclinic.course.intake.filing import Cabinet
from torchclinic.course.intake.groups import with_members
from torchclinic.course.intake.handins import HandIn, Sorting, lay_out
from torchclinic.course.intake.identities import Known, identify
from torchclinic.course.intake.names import nfc, safe_file_name
from torchclinic.course.intake.reconciling import reconciled
from torchclinic.course.intake.report import ImportReport, Layout, Outcome, Placed, SetAside
from torchclinic.course.intake.roster import Roster, read_roster
from torchclinic.course.intake.submission import read_file
from torchclinic.course.intake.timestamps import TIMESTAMP_FILE, format_timestamp
from torchclinic.course.intake.unpacking import Budget, Item, NotUnpacked, Unpacker
from torchclinic.course.lms import blackboard, brightspace, canvas, detection, gradescope, moodle
from torchclinic.course.lms.plain import Plain
from torchclinic.course.records.students import enrol, enrolled
from torchclinic.course.text import require_encoding
from torchclinic.errors import InputError


def import_work(
    course: Course,
    lesson: str,
    archive: Path,
    roster: Path | None = None,
    timezone: str | None = None,
    encoding: str | None = None,
    waiting: Callable[[], None] = lambda: None,
) -> ImportReport:
    """File a download in the course, and enter its students in the gradebook."""
    require_encoding(encoding)
    submitted = course.root / course.directory.submitted_directory
    if course.submitted(lesson, "student") != submitted / "student" / lesson:
        raise InputError("Importing needs nbgrader's usual CourseDirectory.directory_structure.")
    listed = read_roster(roster, encoding) if roster else None
    with course.locked(waiting):
        report = import_archive(
            archive,
            submitted,
            lesson,
            listed and reconciled(listed, enrolled(course), ledger.read_all(course.root), lesson),
            course_root=course.root,
            released=course.release(lesson),
            timezone=timezone,
            encoding=encoding,
        )
        report.problems += enrol(course, lesson, report.students, report.renamed)
    return report


def import_archive(
    archive: Path,
    submitted: Path,
    lesson: str,
    roster: Roster | None = None,
    *,
    course_root: Path | None = None,
    released: Path | None = None,
    timezone: str | None = None,
    encoding: str | None = None,
    max_bytes: int = MAX_ARCHIVE_BYTES,
) -> ImportReport:
    """File an LMS download, a zip, a folder or one notebook under `submitted/<student>/<lesson>/`.

    `course_root` holds `.clinic/`, and is the parent of `submitted` unless given. `released` is the
    folder of this lesson's notebooks as students got them (default: `notebooks/<lesson>`).
    `timezone` is that of the LMS's times, such as `Europe/Berlin`.
    An unusable archive raises `InputError` before anything is written to the course.
    """
    course_root = course_root or submitted.absolute().parent
    _check_arguments(archive, submitted, lesson)
    zone = _zone(timezone)
    originals = sorted((released or course_root / "notebooks" / lesson).glob("*.ipynb"))
    directory = Directory(roster)
    try:
        with tempfile.TemporaryDirectory(prefix="clinic-import-") as scratch:
            unpacker = Unpacker(Path(scratch), Budget(max_bytes), encoding)
            items = _unpack(archive, unpacker)
            report = ImportReport(detection.detect(items))
            sorting = _sort(items, report.layout, lesson, originals, directory, zone)
            sorting.handins = with_members(sorting.handins, directory, report.problems)
            if report.layout == "moodle":
                moodle.add_times(sorting, directory, zone)
            folders = [_folder_for(handin, unpacker, sorting) for handin in sorting.handins]

            cabinet = Cabinet(submitted, course_root / ".clinic", lesson)
            cabinet.private.mkdir(parents=True, exist_ok=True)
            with FileLock(cabinet.private / "import.lock"):
                cabinet.tidy()
                is_chosen = archive.suffix.lower() == ".ipynb"
                _file(sorting, folders, directory, cabinet, report, is_chosen)
                for item, reason in sorting.unplaced:
                    kept_at = cabinet.keep(item, "unplaced")
                    report.unplaced.append(SetAside(item.origin, reason, kept_at))
                for item, reason in sorting.superseded:
                    kept_at = cabinet.keep(item, "superseded")
                    report.superseded.append(SetAside(item.origin, reason, kept_at))
                cabinet.tidy()
    except OSError as error:
        raise InputError(
            f"The import of {archive} stopped: {error}. Mend that, and run it again."
        ) from None
    report.unplaced += [SetAside(path, reason, None) for path, reason in unpacker.refused.items()]
    report.clutter = sorted(unpacker.clutter)
    report.notes += [*(roster.notes if roster else ()), *sorting.notes]
    if roster:
        report.without_work = [s for s in roster.students if not cabinet.folder(s.id).exists()]
    elif report.layout == "moodle":
        report.notes.append("Moodle numbers students anew in each assignment; give a roster.")
    return report


def _check_arguments(archive: Path, submitted: Path, lesson: str) -> None:
    if lesson != safe_file_name(lesson) or lesson.startswith("."):
        raise InputError(f"{lesson!r} cannot be a lesson; give the name of the lesson's folder.")
    if not (archive.is_file() or archive.is_dir()):
        raise InputError(f"{archive} is not a file or a folder; check the path.")
    source, target = archive.resolve(), submitted.resolve()
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise InputError(f"{archive} overlaps {submitted}; keep the download in its own folder.")


def _zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is no time zone; give one such as Europe/Berlin.") from None


def _unpack(archive: Path, unpacker: Unpacker) -> list[Item]:
    try:
        if archive.is_dir():
            items = unpacker.folder(archive)
        elif archive.suffix.lower() == ".ipynb":
            name = safe_file_name(nfc(archive.name))
            items = [unpacker.store(io.BytesIO(read_file(archive)), name, name)]
        else:
            items = unpacker.zip(archive, unpacker.budget)
        items = detection.open_downloads(items, unpacker)
    except NotUnpacked as cause:
        remedy = "import it in parts" if "limit" in str(cause) else "download it again, as a zip"
        raise InputError(f"{archive} was not imported: {cause}; {remedy}.") from None
    if not items and not unpacker.refused:
        raise InputError(f"{archive} holds no files; download the submissions again.")
    return sorted(items, key=lambda item: item.path)


def _sort(
    items: list[Item],
    layout: Layout,
    lesson: str,
    originals: list[Path],
    directory: Directory,
    zone: tzinfo | None,
) -> Sorting:
    if layout == "plain":
        stems = frozenset(path.stem for path in originals)
        return Plain(
            lesson, stems, lambda name: directory.knows(name) or bool(directory.members(name))
        ).sort(items)
    named, rest = detection.by_pattern(items, layout)
    if layout == "canvas":
        sorting = canvas.sort(named, lesson, partial(_is_work, originals=originals), directory)
    elif layout == "moodle":
        sorting = moodle.sort(named)
    elif layout == "gradescope":
        sorting = gradescope.sort(named)
    elif layout == "brightspace":
        sorting = brightspace.sort(named, zone)
        index = [item for item in rest if Path(item.path).name == "index.html"]
        sorting.superseded += [(item, "it is Brightspace's index") for item in index]
        rest = [item for item in rest if item not in index]
    else:
        sorting = blackboard.sort(named, lesson, directory.knows, zone)
    sorting.unplaced += [(item, f"{layout.title()} does not name files so") for item in rest]
    return sorting


def _is_work(item: Item, originals: list[Path]) -> bool:
    """Whether a notebook can be read, and differs from those that were handed out."""

    def sources(path: Path) -> list[str]:
        return [cell.source for cell in read_notebook(read_file(path), path.name).cells]

    with suppress(Unreadable):
        return sources(item.stored) not in [[], *map(sources, originals)]
    return False


def _folder_for(handin: HandIn, unpacker: Unpacker, sorting: Sorting) -> dict[str, Item]:
    files = lay_out(handin, unpacker, sorting)
    if handin.time:
        content = io.BytesIO(format_timestamp(handin.time))
        files[TIMESTAMP_FILE] = unpacker.store(content, TIMESTAMP_FILE, "")
    return files


def _file(
    sorting: Sorting,
    folders: list[dict[str, Item]],
    directory: Directory,
    cabinet: Cabinet,
    report: ImportReport,
    is_chosen: bool,
) -> None:
    """`is_chosen` is for one notebook that a person named, which replaces whatever is there."""
    course_root, lesson = cabinet.private.parent, cabinet.lesson
    course = Known(ledger.read_all(course_root), {p.name for p in cabinet.submitted.glob("*")})
    people = identify(sorting.handins, directory, course, lesson, report)
    for student_id in [*report.renamed, *(student.id for student, _ in people)]:
        cabinet.refuse_links(student_id)

    entries = dict(course.ledgers.get(lesson, {}))
    for old, new in report.renamed.items():
        del entries[old]
        kept = f", and the old folder is kept at {path}" if (path := cabinet.retire(old)) else ""
        report.notes.append(f"{old} is now {new}{kept}.")
    older = set()
    for files, (student, filed) in zip(folders, people, strict=True):
        before = entries.get(student.id)
        is_old = before and cabinet.folder(student.id).exists() and _is_later(before, filed)
        is_new = is_chosen or (before and _is_later(filed, before))
        if is_old or (not is_new and cabinet.has_moved_on(student.id, files)):
            older.add(student.id)
        elif before and not filed.feedback_name:
            # A file that came by hand is still answered through the LMS.
            on_roster, order = before.on_roster or filed.on_roster, filed.order or before.order
            entries[student.id] = replace(
                before, on_roster=on_roster, order=order, group=filed.group
            )
        else:
            entries[student.id] = filed
    # The ledger goes first, so that a kill leaves no folder whose sender is unknown.
    ledger.write(course_root, lesson, entries)

    for handin, files, (student, _) in zip(sorting.handins, folders, people, strict=True):
        folder, previous = cabinet.folder(student.id), None
        handed_in = {path: item for path, item in files.items() if item.origin}
        outcome: Outcome = "unchanged"
        if student.id in older:
            outcome = "older"
            reason = f"later work by {student.id} was imported before"
            sorting.superseded += [(item, reason) for item in handed_in.values()]
            handed_in = {}
        elif not (folder.exists() and cabinet.holds(student.id, files)):
            previous = cabinet.put(student.id, files)
            outcome = "replaced" if previous else "new"
        if outcome != "older":
            cabinet.note_filed(student.id, files)
        if outcome != "older" and not any(item.is_a(".ipynb") for item in files.values()):
            report.problems.append(f"{student.id} handed in no .ipynb file; look in {folder}.")
        time = handin.time and handin.time.astimezone(UTC).replace(tzinfo=None)
        origins = {path: item.origin for path, item in handed_in.items()}
        report.placed.append(
            Placed(student, folder, outcome, origins, handin.late, time, handin.notes, previous)
        )
    report.placed.sort(key=lambda placed: placed.student.id)


def _is_later(one: ledger.Filed, other: ledger.Filed) -> bool:
    if one.sender != other.sender or one.order is None or other.order is None:
        return False
    return one.order > other.order
