"""The students in the gradebook."""

from dataclasses import fields

from nbgrader import api
from sqlalchemy.orm import load_only

from torchclinic.course.data.folder import Course
from torchclinic.course.data.student import Student
from torchclinic.course.files import remove_folder
from torchclinic.course.records.database import Dropped, Extension, Record, open_gradebook


def names_of(gradebook: api.Gradebook, student_id: str) -> tuple[str, ...]:
    """The id, then whatever else a student may take for their id."""
    known = gradebook.db.get(api.Student, student_id)
    others = (known.email, known.lms_user_id) if known else ()
    return (student_id, *filter(None, others))


def enrolled(course: Course) -> list[Student]:
    with open_gradebook(course) as gradebook:
        columns = (getattr(api.Student, field.name) for field in fields(Student))
        return [Student(*row) for row in gradebook.db.query(*columns)]


def enrol(
    course: Course, lesson: str, students: list[Student], renamed: dict[str, str]
) -> list[str]:
    """Returns what a person must settle."""
    with open_gradebook(course) as gradebook:
        db = gradebook.db
        known = {
            student.id: student
            for student in db.query(api.Student).options(load_only(api.Student.id))
        }
        for student in students:
            if student.id not in known:
                db.add(known.setdefault(student.id, api.Student()))
            for key, value in vars(student).items():
                if value is not None:
                    setattr(known[student.id], key, value)
        db.flush()
        problems = [
            f"{old} and {new} both have marks for {lesson}, so neither's were moved."
            for old, new in renamed.items()
            if not _move_marks(course, gradebook, lesson, old, new)
        ]
        db.commit()
    return problems


def _move_marks(course: Course, gradebook: api.Gradebook, lesson: str, old: str, new: str) -> bool:
    """A roster has named a student whom we knew by an LMS id. Manual marks follow their work."""
    db = gradebook.db
    submissions = db.query(api.SubmittedAssignment).join(api.Assignment)
    in_lesson = submissions.filter(api.Assignment.name == lesson)
    under_old = in_lesson.filter(api.SubmittedAssignment.student_id == old).one_or_none()
    if under_old and in_lesson.filter(api.SubmittedAssignment.student_id == new).count():
        return False
    if under_old:
        under_old.student_id = new
    record = db.get(Record, (lesson, old))
    if record and db.get(Record, (lesson, new)):
        db.delete(record)
    elif record:
        record.student_id = new
    for decision in (db.get(Extension, (lesson, old)), db.get(Dropped, old)):
        if decision:
            values = {c.name: getattr(decision, c.name) for c in decision.__table__.columns}
            db.merge(type(decision)(**values | {"student_id": new}))
    db.flush()
    # The next `clinic grade` writes these again, under the new id.
    remove_folder(course.autograded(lesson, old))
    remove_folder(course.feedback(lesson, old))
    if not submissions.filter(api.SubmittedAssignment.student_id == old).count() and not any(
        course.submitted(name, old).exists() for name in course.lessons()
    ):
        db.query(api.Student).filter_by(id=old).delete()
    return True
