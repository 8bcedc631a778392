"""The one release path: text, to source notebook, to student notebook and gradebook."""

from torchclinic.course.data.folder import Course
from torchclinic.course.files import read_files, replace_file, replace_folder
from torchclinic.course.lessons.drift import (
    drift,
    drift_outside_lessons,
    refuse_to_discard_edits,
    start_page,
    unbuilt,
)
from torchclinic.course.lessons.leaks import leaks, refuse_leaks
from torchclinic.course.lessons.source import LessonSource, as_written
from torchclinic.course.lessons.variants import refuse_to_deal_again
from torchclinic.course.records.assignments import refuse_changed_ids, register
from torchclinic.course.records.database import open_gradebook


def release(course: Course, lessons: list[str], record: bool = True) -> dict[str, bool]:
    """Release the lessons, and say which changed. Nothing is touched unless all can go."""
    sources = [as_written(course, lesson) for lesson in lessons]
    for source in sources:
        refuse_faults(source)
    with course.locked():
        if record:
            with open_gradebook(course) as gradebook:
                for source in sources:
                    refuse_changed_ids(gradebook, source.assignment)
                for source in sources:
                    register(course, gradebook, source.assignment)
        for path, data in start_page(course).items():
            replace_file(path, data)
        return {source.name: _write(source) for source in sources}


def refuse_faults(source: LessonSource) -> None:
    refuse_to_discard_edits(source)
    refuse_leaks(source, source.released)
    refuse_to_deal_again(source.course.release(source.name), source.dealt)


def _write(source: LessonSource) -> bool:
    folder = source.course.release(source.name)
    built = unbuilt(source)
    changed = bool(built) or read_files(folder) != source.released
    for name, data in built.items():
        replace_file(source.folder / name, data)
    if changed:
        replace_folder(folder, source.released)
    return changed


def check_release(course: Course, lesson: str | None) -> list[str]:
    """What is out of date or gives work away, in one lesson's release or in all."""
    problems = [] if lesson else drift_outside_lessons(course)
    for name in course.lessons(lesson):
        source = as_written(course, name)
        problems += faults_in_release(source)
    return problems


def faults_in_release(source: LessonSource) -> list[str]:
    on_disk = read_files(source.course.release(source.name))
    return list(
        dict.fromkeys(drift(source) + leaks(source, source.released) + leaks(source, on_disk))
    )
