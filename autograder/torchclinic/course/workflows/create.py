"""Make a new course from a checkout or a git URL."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from torchclinic.course.data.folder import Course
from torchclinic.course.data.layout import CONFIG_FILE, SOURCE_DIRECTORY
from torchclinic.course.files import read_files, write_files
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
    with tempfile.TemporaryDirectory(prefix="clinic-init-") as scratch:
        lessons = read_files(_checkout(source, Path(scratch, "clone")) / SOURCE_DIRECTORY)
        if not lessons:
            raise InputError(f"{source} has no {SOURCE_DIRECTORY}/ folder to take lessons from.")
        # Built aside, so that a lesson which cannot be released leaves no half of a course.
        draft = Path(scratch, "course")
        write_files(draft / SOURCE_DIRECTORY, lessons)
        write_files(draft, {CONFIG_FILE: CONFIG.encode()})
        course = Course.open(draft)
        secret_of(course)
        release(course, course.lessons())
        (draft / course.directory.submitted_directory).mkdir()
        shutil.copytree(draft, folder, dirs_exist_ok=True)
    return Course.open(folder)


def _checkout(source: str, clone: Path) -> Path:
    path = Path(source).expanduser()
    if path.is_dir() and not (path / "HEAD").is_file():  # a bare repository has to be cloned
        return path
    if not path.exists() and ":" not in source:
        raise InputError(f"There is no folder {source}; give a checkout or a git URL.")
    if shutil.which("git") is None:
        raise InputError(f"git is needed to fetch {source}; install it, or give a checkout.")
    git = subprocess.run(
        ["git", "clone", "--quiet", "--depth=1", "--", source, str(clone)],
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        capture_output=True,
        text=True,
    )
    if git.returncode:
        reason = git.stderr.strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{source} could not be cloned: {reason}.")
    return clone
