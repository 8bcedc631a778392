"""Run a lesson as students get it, and keep the result until something that it uses changes."""

import os
import tempfile
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

import torchclinic
from torchclinic.course.files import Files, digest, read_files, write_files
from torchclinic.errors import ClinicError

CELL_SECONDS = 600
# Lessons print what these libraries give them. Ray is optional.
LIBRARIES = ("torch", "numpy", "matplotlib", "ipython", "ray")


class RunCache:
    """A folder that holds the latest run of each lesson."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        package = read_files(Path(torchclinic.__file__).parent)
        # A notebook never imports the commands or the course half.
        used = {n: d for n, d in package.items() if not n.startswith(("cli/", "course/"))}
        used |= {name: _version_of(name).encode() for name in LIBRARIES}
        self._used = digest(used | {"runner": Path(__file__).read_bytes()})

    def find(self, lesson: str, files: Files) -> NotebookNode | None:
        path = self._path(lesson, files)
        return nbformat.read(path, as_version=4) if path.exists() else None

    def run(self, lesson: str, files: Files) -> NotebookNode:
        notebook = run_lesson(lesson, files)
        path = self._path(lesson, files)
        path.parent.mkdir(parents=True, exist_ok=True)
        for earlier in path.parent.iterdir():
            earlier.unlink()
        # Write under another name first, so that an interrupted build leaves no half-written run.
        nbformat.write(notebook, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
        return notebook

    def _path(self, lesson: str, files: Files) -> Path:
        return self._folder / lesson / f"{self._used[:8]}-{digest(files)[:8]}.ipynb"


def student_notebook(lesson: str, files: Files) -> NotebookNode:
    return nbformat.reads(files[f"{lesson}.ipynb"].decode(), as_version=4)


def run_lesson(lesson: str, files: Files) -> NotebookNode:
    """Run every cell in a scratch folder. Only a cell that is tagged to fail may raise an error."""
    notebook = student_notebook(lesson, files)
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch, lesson), files)
        # Sockets in the private scratch folder keep other users from reading the kernel's traffic.
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{scratch}/kernel"}})
        client = NotebookClient(
            notebook, config=config, timeout=CELL_SECONDS, startup_timeout=CELL_SECONDS
        )
        variables = os.environ | {"CLINIC_DEVICE": "cpu", "OMP_NUM_THREADS": "1"}
        try:
            client.execute(cwd=Path(scratch, lesson), env=variables)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            raise ClinicError(f"{lesson} could not be run for the site. {error}") from error
    return notebook


def _version_of(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return ""
