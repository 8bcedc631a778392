"""Run git, and fetch what a URL names."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchclinic.errors import InputError


def git(
    *arguments: str | Path, cwd: Path | None = None, **variables: str
) -> subprocess.CompletedProcess[str]:
    if shutil.which("git") is None:
        raise InputError("This needs git; install it.")
    return subprocess.run(
        ["git", *arguments],
        cwd=cwd,
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"} | variables,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
    )


@contextmanager
def fetched(source: str, history: bool = False) -> Iterator[Path]:
    """A folder as it is, or a clone of a URL that lasts for the block."""
    path = Path(source).expanduser()
    if path.is_dir() and not (path / "HEAD").is_file():  # a bare repository has to be cloned
        yield path
        return
    if not path.exists() and ":" not in source:
        raise InputError(f"There is no folder {source}; give a folder or a git URL.")
    with tempfile.TemporaryDirectory(prefix="clinic-clone-") as clone:
        # Line ends stay as they were, and a link cannot lead to one of this machine's files.
        plain = ["-c", "core.autocrlf=false", "-c", "core.symlinks=false"]
        done = git("clone", "--quiet", *plain, *["--depth=1"] * (not history), "--", source, clone)
        if done.returncode:
            reason = done.stderr.strip().partition("\n")[0].rstrip(".")
            raise InputError(f"{source} could not be cloned: {reason}.")
        yield Path(clone)
