"""The lines that import-linter, which `make lint` runs, cannot hold."""

import ast
import importlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from helpers import LESSONS, ROOT, run

PACKAGE = ROOT / "autograder" / "torchclinic"
SOURCES = {path: path.read_text() for path in PACKAGE.rglob("*.py")}


def imports_in(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.module, alias.name) for alias in node.names)


def test_whatever_the_package_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        r for name, rs in project["optional-dependencies"].items() if name != "dev" for r in rs
    ]
    declared = {canonicalize_name(Requirement(r).name) for r in project["dependencies"] + extras}
    imported = {m.partition(".")[0] for text in SOURCES.values() for m, _ in imports_in(text)}
    providers = packages_distributions()
    assert [
        name
        for name in imported - sys.stdlib_module_names - {"torchclinic"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    ] == []


def test_the_lessons_use_public_names_alone():
    used = {
        (module, name)
        for path in ROOT.glob("solutions/*/support/**/*.py")
        for module, name in imports_in(path.read_text())
        if module.startswith("torchclinic") and name and module != "torchclinic.views.style"
    }
    assert len(used) > 10
    assert [
        (module, name)
        for module, name in used
        if name not in [*getattr(importlib.import_module(module), "__all__", ()), "cpp"]
    ] == []


def test_torchs_private_names_are_in_one_place():
    private = re.compile(r"\btorch(\.\w+)*(\.| import )_[A-Za-z]")
    assert [path.name for path, text in SOURCES.items() if private.search(text)] == [
        "torch_internals.py"
    ]


def test_every_module_that_a_string_names_exists():
    """A wrong name among the fork server's imports would cost speed, and say nothing."""
    named = {n for text in SOURCES.values() for n in re.findall(r'"(torchclinic(?:\.\w+)+)"', text)}
    assert len(named) > 2
    for name in named - {"torchclinic.nbgrader"}:  # a logger
        importlib.import_module(name)


def test_the_package_knows_no_lesson_by_name():
    assert [path for path, text in SOURCES.items() if any(name in text for name in LESSONS)] == []


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, torchclinic; print(*sys.modules)"
    loaded = run(sys.executable, "-c", script).stdout.split()
    assert {"torch", "matplotlib", "nbgrader"}.isdisjoint(loaded)
