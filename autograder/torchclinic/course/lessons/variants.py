"""Call a lesson's `variants/` package, which deals every student other exercises."""

import pickle
import secrets
import subprocess
import sys
from pathlib import Path
from typing import Any

from torchclinic.course.data.assignment import DEALT, IN_SECRET, OPENLY
from torchclinic.course.data.folder import Course
from torchclinic.course.files import Files
from torchclinic.course.lessons.bank import Answer
from torchclinic.errors import InputError

SECRET = ".clinic/secret"
# In a process of its own, since every lesson's packages have the same names.
_CALL = """
import contextlib, pickle, sys
name, arguments = pickle.load(sys.stdin.buffer)
with contextlib.redirect_stdout(sys.stderr):
    import variants
    result = getattr(variants, name)(*arguments)
pickle.dump(result, sys.stdout.buffer)
"""


def is_dealt_elsewhere(course: Course, lesson: str) -> bool:
    """A clone of a course has what was dealt and not the secret, and must not make a new one."""
    marker = course.release(lesson) / DEALT
    lacks_secret = not (course.root / SECRET).exists()
    return lacks_secret and marker.is_file() and marker.read_bytes().strip() == IN_SECRET.strip()


def secret_of(course: Course) -> str | None:
    """Made when it is first needed. None in a course that deals openly."""
    if course.config.TorchClinic.get("open_variants"):
        return None
    path = course.root / SECRET
    with course.locked():
        if not path.exists():
            (path.parent / ".gitignore").write_text(f"{path.name}\n")
            path.touch(mode=0o600)
            path.write_text(f"{secrets.token_hex(32)}\n")
        if not (secret := path.read_text().strip()):
            raise InputError(f"{path} is empty. Restore it, or delete it to get a new secret.")
    return secret


def deal(course: Course, folder: Path) -> Files:
    """What the lesson adds to its `support/` for this course."""
    secret = secret_of(course)
    files = {f"support/{name}": data for name, data in _call(folder, "deal", secret).items()}
    return files | {DEALT: IN_SECRET if secret else OPENLY}


def refuse_to_deal_again(released: Path, dealt: Files) -> None:
    """Students who have started hold the old variants, and would be marked on the new."""
    found = {name: (released / name).read_bytes() for name in dealt if (released / name).is_file()}
    if found.get(DEALT) == IN_SECRET and any(dealt[name] != found[name] for name in found):
        raise InputError(
            f"{released.name} would now be dealt otherwise than when it was released: {SECRET} or "
            "the lesson's variants/ has changed. Nothing was released. If students have the "
            f"lesson, restore what changed. If not, delete {released} and release again."
        )


def variant_answers(folder: Path, secret: str | None, everything: bool) -> list[Answer]:
    """The generator's own bank: for a sample of the variants, or for all."""
    return [
        Answer(exercise, name, source, all(verdicts.values()), verdicts=verdicts)
        for exercise, name, source, verdicts in _call(folder, "answers", secret, everything)
    ]


def _call(folder: Path, function: str, *arguments: object) -> Any:
    done = subprocess.run(
        [sys.executable, "-B", "-c", _CALL],
        input=pickle.dumps((function, arguments)),
        cwd=folder,
        capture_output=True,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise InputError(f"{function}() in {folder / 'variants'} failed:\n{said}")
    return pickle.loads(done.stdout)
