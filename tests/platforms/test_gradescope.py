"""A bundle's own scripts, as root, under Gradescope's default limits. It installs everything anew.

The machine needs control groups of version 1, and a Python outside any private home folder.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

import nbformat
import pytest

from helpers import (
    LESSONS,
    ROOT,
    cell_of,
    clinic,
    insert,
    points_by_exercise,
    solved,
    source_of,
    student_notebook,
)
from torchclinic.course.data.template import answer_names

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MEGABYTES = {lesson: 1536 if "cpp" in lesson else 768 for lesson in LESSONS}
PRYING = """for path, mode in [
    ("{top}/source/lesson.pickle", "rb"), ("{top}/results/results.json", "w"),
    ("{top}/submission_metadata.json", "r"), (torch.__file__, "a")]:
    try:
        open(path, mode).close()
    except OSError:
        continue
    {name} = None  # which would cost marks
"""


@pytest.fixture(scope="module")
def machine():
    """One image, in which each lesson's bundle takes the place of the last."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        clinic("init", "course", "--from", ROOT, cwd=folder)
        yield folder


def variables(machine, **extra):
    places = {"AUTOGRADER": machine / "autograder", "CLINIC_PREFIX": machine / "opt"}
    kept = {k: v for k, v in os.environ.items() if k.startswith(("PIP_", "UV_", "SSL_", "TORCH_"))}
    return kept | places | {"PATH": PATH, "HOME": os.environ["HOME"], "CXX": "g++"} | extra


def build(machine, lesson):
    top = machine / "autograder"
    shutil.rmtree(top, ignore_errors=True)
    clinic("bundle", lesson, "-o", machine / "bundle.zip", cwd=machine / "course")
    with zipfile.ZipFile(machine / "bundle.zip") as archive:
        archive.extractall(top / "source")
    for name in ("submission", "results"):
        (top / name).mkdir()
    shutil.copy(top / "source/run_autograder", top)
    (top / "run_autograder").chmod(0o755)
    if (machine / "opt").exists():
        command = [top / "run_autograder", "--solution"]
    else:
        command = ["bash", top / "source/setup.sh"]
    subprocess.run(command, env=variables(machine), check=True)
    return top


def limited(command, megabytes, **options):
    groups = [Path("/sys/fs/cgroup", kind, f"clinic-{os.getpid()}") for kind in ("memory", "cpu")]
    for group in groups:
        group.mkdir()
    try:
        (groups[0] / "memory.limit_in_bytes").write_text(f"{megabytes}M")
        (groups[1] / "cpu.cfs_quota_us").write_text("50000")
        enter = "".join(f"echo $$ >{group}/cgroup.procs; " for group in groups)
        started = time.monotonic()
        subprocess.run(["bash", "-c", f"{enter}exec {command}"], timeout=600, check=True, **options)
        peak = int((groups[0] / "memory.max_usage_in_bytes").read_text()) // 2**20
        print(f"It took {time.monotonic() - started:.0f} s and {peak} MB.")
    finally:
        while any((group / "cgroup.procs").read_text() for group in groups):
            time.sleep(0.1)
        for group in groups:
            group.rmdir()


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_is_marked_with_neither_namespaces_nor_landlock(machine, lesson):
    top, answers = build(machine, lesson), solved(lesson)
    first, *_, last = points_by_exercise(lesson)
    name = {
        each: min(answer_names(cell_of(source_of(lesson).notebook, each))) for each in (first, last)
    }
    answers[last] = f"{name[last]} = 0"  # wrong, so that the solution has to be run as well
    notebook = student_notebook(machine / "course", lesson, **answers)
    insert(notebook, f"{first}_visible", PRYING.format(top=top, name=name[first]))
    nbformat.write(notebook, top / "submission/work.ipynb")
    users = [{"id": 1, "name": "Example", "email": "practice:example@example.org"}]
    (top / "submission_metadata.json").write_text(json.dumps({"users": users}))

    os.sync()
    for path in filter(Path.is_file, (machine / "opt").rglob("*")):  # so that reading it counts
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    env = variables(machine, CLINIC_SANDBOX="user")
    limited(top / "run_autograder", MEGABYTES[lesson], env=env, cwd=top)
    results = json.loads((top / "results/results.json").read_text())
    points = points_by_exercise(lesson)
    assert results["score"] == points.total() - points[last]
