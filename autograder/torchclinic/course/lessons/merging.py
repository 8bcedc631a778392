"""Merge two descendants of a folder, with git."""

import os
import re
import tempfile
from dataclasses import dataclass
from hashlib import sha1
from pathlib import Path

from torchclinic.course.files import Files, read_files, unpacked, write_files
from torchclinic.course.git import git
from torchclinic.errors import Unavailable

CONFLICT = b"\n<<<<<<< "
# Nobody's own settings, hooks or line ends may take part.
_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
_SETTINGS = ("user.name=Torch Clinic", "user.email=", "merge.conflictStyle=diff3")


@dataclass(frozen=True)
class Merged:
    files: Files
    conflicts: list[str]  # these hold git's markers
    kept: list[str]  # both sides changed them in ways that markers cannot show, and ours stands


def has_markers(data: bytes) -> bool:
    return CONFLICT in b"\n" + data


def merge(base: Files, ours: Files, theirs: Files) -> Merged:
    with tempfile.TemporaryDirectory(prefix="clinic-merge-") as scratch:
        tree = Path(scratch, "tree")
        tree.mkdir()

        def run(*arguments: str, allowed: int = 0) -> str:
            settings = [part for setting in _SETTINGS for part in ("-c", setting)]
            places = {"GIT_DIR": f"{scratch}/git", "GIT_WORK_TREE": str(tree)}
            done = git(*settings, *arguments, cwd=tree, **_ALONE, **places)
            if done.returncode > allowed:
                raise Unavailable(f"git could not merge the lessons: {done.stderr.strip()}")
            return done.stdout

        run("init")
        for branch, files in (("base", base), ("newer", theirs), ("yours", ours)):
            run("checkout", "-b", branch, *["base"] * (branch != "base"))
            run("rm", "-r", "--ignore-unmatch", ".")
            write_files(tree, files)
            run("add", "--force", ".")
            run("commit", "--allow-empty", "-m", branch)
        run("merge", "--no-edit", "-Xignore-cr-at-eol", "newer", allowed=1)
        unmerged = run("diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]
        files = read_files(tree)
    for name in files.keys() & unmerged:  # git's own labels are `HEAD` and a hash of the moment
        files[name] = re.sub(rb"(?m)^<{7} HEAD", b"<<<<<<< yours", files[name])
        files[name] = re.sub(rb"(?m)^\|{7} \w+", b"||||||| as taken", files[name])
    kept = [name for name in unmerged if not has_markers(files.get(name, b""))]
    files = {name: data for name, data in files.items() if name not in kept}
    files |= {name: ours[name] for name in kept if name in ours}
    return Merged(files, [name for name in unmerged if name not in kept], kept)


def likeliest_base(folder: Path, ours: Files) -> Files:
    """The version of `folder`, in its git history, that has most files in common with `ours`.

    Of equals it takes the oldest, which can cost a needless conflict and never an update.
    """
    blobs = {
        f"{sha1(b'blob %d' % len(data) + bytes(1) + data).hexdigest()}\t{name}"
        for name, data in ours.items()
    }

    def shared(commit: str) -> int:
        listed = git("ls-tree", "-r", "-z", commit, cwd=folder).stdout.split("\0")
        return sum(entry.split(" ", 2)[-1] in blobs for entry in listed)

    commits = git("log", "--reverse", "--format=%H", "--", ".", cwd=folder).stdout.split()
    if not commits:
        return {}
    with tempfile.TemporaryDirectory(prefix="clinic-base-") as scratch:
        archive = Path(scratch, "base.zip")
        git("archive", "--output", archive, max(commits, key=shared), cwd=folder)
        return unpacked(archive.read_bytes())
