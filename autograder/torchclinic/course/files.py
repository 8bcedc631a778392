"""Folders as dictionaries of bytes, written so that a kill leaves no half of one."""

import hashlib
import io
import os
import shutil
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

from boltons.fileutils import atomic_save

Files = dict[str, bytes]  # by relative path, with forward slashes

_CLUTTER = {"__pycache__", ".ipynb_checkpoints", ".mypy_cache", ".ruff_cache", ".DS_Store", ".git"}


def read_files(folder: Path) -> Files:
    """Read a folder of the course's own. Students' folders go through `intake` instead."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {p.as_posix(): (folder / p).read_bytes() for p in paths if _CLUTTER.isdisjoint(p.parts)}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def replace_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Afterwards `folder` holds `files` alone. One writer at a time."""
    new, old = (folder.with_name(f".{folder.name}.{suffix}") for suffix in ("new", "old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    write_files(new, files)
    if folder.exists():
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def replace_file(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_save(str(path), part_file=f".clinic-{os.getpid()}", overwrite_part=True) as file:
        file.write(data)  # type: ignore[union-attr]


def package_files() -> Files:
    """Our own code, without the lessons that a wheel keeps inside it."""
    files = read_files(Path(__file__).parents[1])
    return {f"torchclinic/{n}": data for n, data in files.items() if not n.startswith("notebooks/")}


def packed(files: Mapping[str, bytes], executable: Collection[str] = ()) -> bytes:
    """A zip without dates, so that the same files give the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if name in executable else 0o100644) << 16
            archive.writestr(member, files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpacked(data: bytes) -> Files:
    """For a zip of our own. Other people's go through `intake`."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def digest(files: Mapping[str, bytes]) -> str:
    whole = hashlib.sha256()
    for name in sorted(files):
        whole.update(hashlib.sha256(os.fsencode(name)).digest())
        whole.update(hashlib.sha256(files[name]).digest())
    return whole.hexdigest()
