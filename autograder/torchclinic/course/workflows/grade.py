"""Take a course's submissions through intake and grading into the gradebook."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from torchclinic.course.data.folder import Course
from torchclinic.course.data.handed import Handed
from torchclinic.course.grading.batch import Options, grade_all, workers
from torchclinic.course.grading.task import Task
from torchclinic.course.lessons.source import LessonSource
from torchclinic.course.records.assignments import register
from torchclinic.course.records.database import open_gradebook
from torchclinic.course.records.students import names_of
from torchclinic.course.records.writer import Writer
from torchclinic.course.workflows.read_marks import read_work

Work = tuple[str, str]  # a lesson and a student


@dataclass(frozen=True)
class Progress:
    waiting: Callable[[], None] = lambda: None  # another grader holds the course
    advanced: Callable[[int, int], None] = lambda done, total: None


def submitted_work(course: Course, lessons: list[str], students: str = "*") -> list[Work]:
    return [
        (lesson, student)
        for lesson in lessons
        for student in course.students_with_work(lesson)
        if student == students or fnmatchcase(student, students)
    ]


def grade_work(
    course: Course, work: list[Work], options: Options, force: bool, progress: Progress
) -> list[Work]:
    """Grade what has changed, and return that."""
    sources = {lesson: LessonSource(course, lesson) for lesson, _ in work}
    graded_now: list[Work] = []
    with course.locked(progress.waiting), open_gradebook(course) as gradebook:
        for source in sources.values():
            register(course, gradebook, source.assignment)
        writer = Writer(course, gradebook)

        def tasks() -> Iterator[tuple[tuple[Handed, list[str]], Task]]:
            for lesson, student in due:
                handed, found = read_work(course, lesson, student)
                assignment, names = sources[lesson].assignment, names_of(gradebook, student)
                task = Task(assignment, found.files, found.refused, options.nbval, names)
                yield (handed, found.notes), task

        due = [
            (lesson, student)
            for lesson, student in work
            if force
            or not writer.is_current(
                read_work(course, lesson, student)[0], sources[lesson].assignment
            )
        ]
        if not due:
            return []
        progress.advanced(0, len(due))
        with workers(options) as pool:
            results = grade_all(tasks(), pool, lambda lesson: sources[lesson].solution_files)
            for (handed, notes), graded in results:
                assignment = sources[handed.lesson].assignment
                writer.write(handed, assignment, replace(graded, notes=graded.notes + notes))
                graded_now.append((handed.lesson, handed.student))
                progress.advanced(len(graded_now), len(due))
    return graded_now
