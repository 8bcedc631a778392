"""Each one-file notebook, alone in a folder, in the environment that the variable COLAB names."""

import json
import os
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from helpers import LESSONS, ROOT, clinic, points_by_exercise, run, scores, solved
from torchclinic.course.lessons.bank import with_answers

PYTHON = Path(os.environ["COLAB"]).absolute() / "bin/python"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colab")
    clinic("init", "course", "--from", ROOT, cwd=folder)
    clinic("publish", "published", cwd=folder / "course")
    return folder / "course"


@pytest.fixture
def run_there(tmp_path, monkeypatch):
    spec = {"argv": [str(PYTHON), "-m", "ipykernel_launcher", "-f", "{connection_file}"]}
    (tmp_path / "kernels/colab").mkdir(parents=True)
    (tmp_path / "kernels/colab/kernel.json").write_text(
        json.dumps(spec | {"display_name": "Colab"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    if shutil.which("g++-11"):
        monkeypatch.setenv("CXX", "g++-11")
    script = (
        "import IPython as i, importlib.util as u; print(i.__version__, u.find_spec('torchclinic'))"
    )
    assert run(PYTHON, "-c", script, cwd=tmp_path).stdout.split() == ["7.34.0", "None"]
    (tmp_path / "content").mkdir()
    resources = {"metadata": {"path": tmp_path / "content"}}
    return lambda notebook: NotebookClient(
        notebook, kernel_name="colab", timeout=900, resources=resources
    ).execute()


def shown(notebook, kind):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(output.get("data", {}).get(kind, "") for output in outputs)


def as_colab_saves(notebook):
    """At its worst: the older format, and none of nbgrader's metadata."""
    cells = [
        {key: value for key, value in cell.items() if key != "id"} | {"metadata": {"id": cell.id}}
        for cell in notebook.cells
    ]
    return {"nbformat": 4, "nbformat_minor": 0, "metadata": {"colab": {}}, "cells": cells}


@pytest.mark.parametrize("lesson", LESSONS)
def test_an_untouched_lesson_shows_its_checks_hints_and_figures(course, run_there, lesson):
    notebook = nbformat.read(course / "published/colab" / f"{lesson}.ipynb", 4)
    carrier = next(cell for cell in notebook.cells if cell.cell_type == "code")
    notebook.cells.insert(notebook.cells.index(carrier), nbformat.v4.new_code_cell(carrier.source))
    ran = run_there(with_answers(notebook, {"student_id": "student_id = 'ada'"}))
    page, exercises = shown(ran, "text/html"), len(points_by_exercise(lesson))
    assert page.count("Hint 1 of") == exercises and "data:image/png" in page
    assert f"0 of {exercises} checks pass" in shown(ran, "text/plain")


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_solved_lesson_passes_there_and_gets_full_marks(course, run_there, lesson, tmp_path):
    notebook = nbformat.read(course / "published/colab" / f"{lesson}.ipynb", 4)
    ran = run_there(with_answers(notebook, solved(lesson)))
    assert "{0} of {0} checks pass".format(len(points_by_exercise(lesson))) in shown(
        ran, "text/plain"
    )
    (path := tmp_path / f"Copy of {lesson}.ipynb").write_text(json.dumps(as_colab_saves(ran)))
    (result,) = scores(path, cwd=course)
    assert (result["status"], result["score"]) == ("graded", points_by_exercise(lesson).total())
