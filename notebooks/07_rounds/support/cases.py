"""Which four cases an id is dealt. `clinic release` writes the decks that they come from."""

import bz2
import hashlib
import json
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from random import Random
from string import Template
from typing import Any, TypeVar

T = TypeVar("T")

PRACTICE = "practice:"  # an id that starts so is dealt from the practice deck
ROUNDS = (1, 2, 3, 4)
LESSONS = {1, 2, 3, 4, 5}


@dataclass(frozen=True)
class Bug:
    topic: str
    lesson: int
    promise: str  # the one that it breaks
    sways: list[str]  # all those that cannot be judged while it is there
    hints: list[str]


@dataclass(frozen=True)
class Case:
    student: str
    fingerprint: str
    round: int
    task: str
    names: dict[str, str]  # this student's word for each name
    complaint: str
    promises: dict[str, str]
    keep: str
    gpus: int
    code: str
    repair: str  # empty in a marked case
    start: str
    model: str
    model_only: list[str]
    oracle: str
    bugs: list[Bug]


def normalised(student: object) -> str:
    return " ".join(str(student).split()).casefold()


def unpacked(deck: bytes) -> list[dict[str, Any]]:
    passages, order = json.loads(bz2.decompress(deck))
    return json.loads("".join(passages[place] for place in order))


@cache
def _deck(name: str) -> list[dict[str, Any]]:
    return unpacked(Path(__file__).with_name(f"{name}.json.bz2").read_bytes())


def has_marked_deck() -> bool:
    return bool(_deck("marked"))


def deck_of(student: str) -> list[dict[str, Any]]:
    is_marked = has_marked_deck() and not student.startswith(PRACTICE)
    return _deck("marked" if is_marked else "practice")


@lru_cache(maxsize=64)
def places(student: str) -> list[int]:
    """A case of each round: three tasks or more, no kind of bug twice, and all five lessons."""
    deck, random = deck_of(student), Random(student)
    rounds = [[i for i, pattern in enumerate(deck) if pattern["round"] == n] for n in ROUNDS]
    while True:
        chosen = [_choice(random, among) for among in rounds]
        bugs = [bug for place in chosen for bug in deck[place]["bugs"]]
        # An earlier case should not show the sound code for the last bug, unless all cases do.
        showing = sum(bugs[-1]["promise"] in deck[place]["promises"] for place in chosen)
        if (
            showing in (1, len(chosen))
            and len({deck[place]["task"] for place in chosen}) >= 3
            and len({bug["topic"] for bug in bugs}) == len(bugs)
            and {bug["lesson"] for bug in bugs} == LESSONS
        ):
            return chosen


@lru_cache(maxsize=64)
def case_of(student: str, number: int) -> Case:
    pattern = deck_of(student)[places(student)[number - 1]]
    random = Random(f"{student} {number}")
    names = {name: _choice(random, words) for name, words in pattern["names"].items()}
    fields = json.loads(Template(json.dumps(pattern)).substitute(names))
    fields |= {"names": names, "bugs": [Bug(**bug) for bug in fields["bugs"]]}
    return Case(student, hashlib.sha256(fields["code"].encode()).hexdigest()[:6], **fields)


def _choice(random: Random, among: list[T]) -> T:
    return among[int(random.random() * len(among))]  # Python keeps only `random` the same for ever
