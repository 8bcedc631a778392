"""Make a new course from a checkout or a git URL, or a new lesson in a course."""

import re
import shutil
import tempfile
from pathlib import Path

from torchclinic.course.data.folder import Course
from torchclinic.course.data.layout import CONFIG_FILE, SOURCE_DIRECTORY
from torchclinic.course.files import Files, packed, read_files, write_files
from torchclinic.course.git import fetched
from torchclinic.course.lessons.repository import BASE, equip, written_files
from torchclinic.course.lessons.variants import secret_of
from torchclinic.course.workflows.release import release
from torchclinic.errors import InputError

# Always written afresh: the source's own could point the new course at the old one's gradebook.
CONFIG = '''\
"""This folder is an nbgrader course, set up for Torch Clinic."""

from pathlib import Path

from torchclinic.course import configure

c = get_config()  # noqa: F821 - nbgrader supplies it
configure(c, root=Path(__file__).parent)

c.CourseDirectory.course_id = "torch-clinic"

# Where students fetch from and submit to, if you use nbgrader's exchange.
# c.Exchange.root = "/srv/nbgrader/exchange"

# Limits in grading, with their defaults.
# c.TorchClinic.cell_seconds = 30
# c.TorchClinic.submission_seconds = 600
# c.TorchClinic.output_characters = 100_000
# c.TorchClinic.memory_megabytes = 4096

# Folders that notebooks may read from inside the sandbox, such as a shared data set.
# c.TorchClinic.shown_folders = ["/srv/data"]
'''


def create_course(folder: Path, source: str) -> Course:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder; choose a new one.")
    with fetched(source) as checkout:
        lessons = lessons_in(checkout, source)
    # Built aside, so that a lesson which cannot be released leaves no half of a course.
    with tempfile.TemporaryDirectory(prefix="clinic-init-") as scratch:
        draft = Path(scratch, "course")
        write_files(draft / SOURCE_DIRECTORY, lessons)
        write_files(draft, {CONFIG_FILE: CONFIG.encode(), BASE: packed(written_files(lessons))})
        course = Course.open(draft)
        equip(course)
        secret_of(course)
        release(course, course.lessons())
        (draft / course.directory.submitted_directory).mkdir()
        shutil.copytree(draft, folder, dirs_exist_ok=True)
    return Course.open(folder)


def lessons_in(checkout: Path, source: str) -> Files:
    if lessons := read_files(checkout / SOURCE_DIRECTORY):
        return lessons
    raise InputError(f"{source} has no {SOURCE_DIRECTORY}/ folder to take lessons from.")


def create_lesson(course: Course, name: str) -> Path:
    if not re.fullmatch(r"[^\W_][\w-]*", name):
        raise InputError(f"A lesson's name may hold letters, digits, _ and -, unlike {name!r}.")
    folder = course.source(name)
    if name.casefold() in {path.name.casefold() for path in folder.parent.iterdir()}:
        raise InputError(f"{folder} exists already; choose another name.")
    title = re.sub(r"^\d+[_-]|[_-]", " ", name).strip().capitalize()
    skeleton = read_files(Path(__file__).parents[1] / "lessons" / "skeleton")
    places = {
        "lesson.txt": f"{name}.py",
        "support.txt": "support/__init__.py",
        "checks.txt": "support/halve.py",
        "bank.txt": "answers/halve.py",
    }
    write_files(
        folder, {places[n]: d.replace(b"TITLE", title.encode()) for n, d in skeleton.items()}
    )
    release(course, [name])
    return folder
