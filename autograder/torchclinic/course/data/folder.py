"""A course folder, as nbgrader's configuration describes it."""

import glob
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from jupyter_core.paths import jupyter_config_path
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Config, PyFileConfigLoader

from torchclinic.course.data.layout import CONFIG_FILE, keep_gradebook_inside
from torchclinic.course.data.limits import Limits
from torchclinic.errors import InputError

# nbgrader's parts log to this; what matters of it we say ourselves.
quiet_log = logging.Logger("torchclinic.nbgrader")
quiet_log.addHandler(logging.NullHandler())


class Course:
    def __init__(self, directory: CourseDirectory, config: Config) -> None:
        self.directory, self.config = directory, config
        self.root = Path(directory.root)
        self._lock = FileLock(self.root / ".clinic" / "lock")

    @classmethod
    def open(cls, folder: Path) -> Self:
        folder = folder.resolve()
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}; name the course with --course.")
        config = _load_config(folder)
        root = config.CourseDirectory.get("root", ".")
        config.CourseDirectory.root = str(folder / root)
        keep_gradebook_inside(config)
        course = cls(CourseDirectory(config=config, log=quiet_log), config)
        if not course.lessons():
            raise InputError(
                f"{folder} is not a course: it has no assignments under "
                f"{course.directory.source_directory}/. Use --course, or `clinic init`."
            )
        return course

    def source(self, lesson: str) -> Path:
        return self._path(self.directory.source_directory, ".", lesson)

    def release(self, lesson: str) -> Path:
        return self._path(self.directory.release_directory, ".", lesson)

    def submitted(self, lesson: str, student: str) -> Path:
        return self._path(self.directory.submitted_directory, student, lesson)

    def autograded(self, lesson: str, student: str) -> Path:
        return self._path(self.directory.autograded_directory, student, lesson)

    def feedback(self, lesson: str, student: str) -> Path:
        return self._path(self.directory.feedback_directory, student, lesson)

    def lessons(self, wanted: str | None = None) -> list[str]:
        """All assignments, or just `wanted`, which may also be given as its folder."""
        names = [
            name
            for name in _names_at(self.source)
            if any(self.source(name).glob("*.ipynb")) or (self.source(name) / f"{name}.py").exists()
        ]
        if wanted is None:
            return names
        if Path(wanted).name not in names:
            raise InputError(f"There is no lesson {wanted!r}; this course has {', '.join(names)}.")
        return [Path(wanted).name]

    def students_with_work(self, lesson: str) -> list[str]:
        excluded = self.directory.student_id_exclude.split(",")
        names = _names_at(lambda student: self.submitted(lesson, student))
        return [name for name in names if name not in excluded]

    def limits(self) -> Limits:
        settings = dict(self.config.TorchClinic)
        required = bool(settings.pop("require_sandbox", False))
        for name in ("open_variants", "late_percent_per_day", "show_failed_assertions"):
            settings.pop(name, None)
        shown = settings.pop("shown_folders", ())
        if not isinstance(shown, list | tuple):
            raise InputError(f"TorchClinic.shown_folders must be a list, such as [{shown!r}].")
        folders = tuple(str(self.root / Path(folder).expanduser()) for folder in shown)
        if timeout := self.config.Execute.get(
            "timeout", self.config.ExecutePreprocessor.get("timeout")
        ):
            settings.setdefault("cell_seconds", timeout if timeout > 0 else float("inf"))
        known = [field.name for field in fields(Limits) if field.repr]
        for name, value in settings.items():
            if name not in known:
                raise InputError(f"TorchClinic.{name} is no setting; there are {', '.join(known)}.")
            if not isinstance(value, int | float) or not value > 0:
                raise InputError(f"TorchClinic.{name} must be a positive number, not {value!r}.")
        return Limits(
            **settings,
            shown_folders=folders,
            private_folders=(str(self.root),),
            require_sandbox=required,
        )

    @property
    def late_percent_per_day(self) -> float:
        percent = self.config.TorchClinic.get("late_percent_per_day") or 0
        if not isinstance(percent, int | float) or not 0 <= percent <= 100:
            raise InputError(
                f"TorchClinic.late_percent_per_day must be from 0 to 100, not {percent!r}."
            )
        return percent

    @property
    def timezone(self) -> str:
        """The zone in which the exchange writes its times."""
        return self.config.Exchange.get("timezone", "UTC")

    @contextmanager
    def locked(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Be the course's one writer. The system frees the lock of a process that is killed."""
        (self.root / ".clinic").mkdir(exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def _path(self, step: str, student: str, lesson: str) -> Path:
        return Path(self.directory.format_path(step, student, lesson))


def _names_at(path_of: Callable[[str], Path]) -> list[str]:
    """The names for which `path_of(name)` is a folder, whatever the course's layout."""
    before, _, after = str(path_of("\0")).partition("\0")
    pattern = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.DOTALL)
    paths = glob.glob(f"{glob.escape(before)}*{glob.escape(after)}")
    matches = (pattern.fullmatch(path) for path in paths if Path(path).is_dir())
    return sorted(match[1] for match in matches if match)


def _load_config(folder: Path) -> Config:
    config = Config()
    for place in [*reversed(jupyter_config_path()), str(folder)]:
        if Path(place, CONFIG_FILE).is_file():
            try:
                with chdir(folder):
                    config.merge(PyFileConfigLoader(CONFIG_FILE, place).load_config())
            except Exception as error:
                path = Path(place, CONFIG_FILE)
                raise InputError(
                    f"{path} cannot be run: {type(error).__name__}: {error}"
                ) from error
    return config
