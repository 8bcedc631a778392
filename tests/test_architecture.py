"""The line between the half that runs in students' kernels and the instructor's half."""

import ast
import sys
from importlib.util import resolve_name

from helpers import LESSONS, ROOT, run

PACKAGE = ROOT / "autograder" / "torchclinic"
KERNEL_HALF = {"__init__", "checks", "cpp", "devices", "errors", "names", "views"}
DATABASE = ("nbgrader", "sqlalchemy", "torchclinic.records", "torchclinic.course")


def imports_of(path):
    package = (
        ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        if PACKAGE in path.parents
        else "support"
    )
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def files_of(*parts):
    paths = PACKAGE.rglob("*.py")
    return [p for p in paths if p.relative_to(PACKAGE).parts[0].removesuffix(".py") in parts]


def test_the_kernel_half_and_the_lessons_import_nothing_of_the_other():
    instructors = {path.stem for path in PACKAGE.iterdir()} - KERNEL_HALF
    forbidden = ("nbgrader", *(f"torchclinic.{name}." for name in instructors))
    paths = [*files_of(*KERNEL_HALF), *ROOT.glob("solutions/*/support/*.py")]
    assert len(paths) > 50 and "grading" in instructors
    crossing = [
        (p, name) for p in paths for name in imports_of(p) if f"{name}.".startswith(forbidden)
    ]
    assert crossing == []


def test_workers_know_no_database():
    paths = files_of("grading", "intake", "kernels")
    assert [(p, name) for p in paths for name in imports_of(p) if name.startswith(DATABASE)] == []


def test_the_package_knows_no_lesson_by_name():
    texts = {path: path.read_text() for path in PACKAGE.rglob("*.py")}
    assert [path for path, text in texts.items() if any(name in text for name in LESSONS)] == []


def test_importing_the_package_loads_nothing_heavy():
    loaded = run(
        sys.executable, "-c", "import sys, torchclinic; print(*sys.modules)"
    ).stdout.split()
    assert {"torch", "matplotlib", "nbgrader"}.isdisjoint(loaded)
