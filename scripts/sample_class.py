"""Model-written submissions, drawn from a lesson's answer bank, for the demo and the benchmarks."""

import random
from functools import cache
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from torchclinic.course.lessons.bank import Answer, read_bank, with_answers
from torchclinic.course.lessons.variants import variant_answers

ROOT = Path(__file__).resolve().parents[1]


@cache
def bank_of(lesson: str) -> list[Answer]:
    folder = ROOT / "solutions" / lesson
    if (folder / "variants").exists():  # dealt to made-up ids, so such work goes to review
        return variant_answers(folder, None, everything=False)
    return [answer for answer in read_bank(folder) if answer.diagnosis != "stopped"]


def sample_notebook(lesson: str, seed: int, right: float, wrong: float) -> NotebookNode:
    """Each exercise is right or wrong with these chances, and otherwise left untouched."""
    rng = random.Random(seed)
    bank = bank_of(lesson)
    answers = {}
    for exercise in sorted({answer.exercise for answer in bank}):
        draw = rng.random()
        if draw < right + wrong:
            choices = [a for a in bank if a.exercise == exercise and a.right == (draw < right)]
            answers[exercise] = rng.choice(choices).source
    released = nbformat.read(ROOT / "notebooks" / lesson / f"{lesson}.ipynb", as_version=4)
    return with_answers(released, answers)
