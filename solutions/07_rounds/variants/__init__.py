"""The generator of the cases. It stays with the instructor: students get only what it deals."""

import bz2
import json
import re

from variants import decks
from variants.recipe import Recipe

_PASSAGE_END = re.compile(r'(?<=\\n\\n)|(?<=}, )|(?<=\.", )|(?<=\\n", )')  # in JSON


def deal(secret: str | None) -> dict[str, bytes]:
    """The files for `support/`. With no secret there is no marked deck."""
    return {
        "practice.json.bz2": _packed(decks.practice(), with_repairs=True),
        "marked.json.bz2": _packed(decks.marked(secret) if secret else [], with_repairs=False),
    }


def answers(secret: str | None, everything: bool) -> list[tuple[str, str, str, dict[str, bool]]]:
    """For `clinic verify`: programs, each with the tests that it must pass and must fail."""
    from variants.proofs import proofs  # which needs torch, and what `deal` has written

    return list(proofs(secret, everything))


def _packed(recipes: list[Recipe], with_repairs: bool) -> bytes:
    """Unlike gzip and xz, bzip2 gives the same bytes on every machine. But it is slow to unpack,
    so a passage that many cases share is stored once."""
    text = json.dumps([decks.pattern(recipe, with_repairs) for recipe in recipes])
    passages: dict[str, int] = {}
    order = [passages.setdefault(part, len(passages)) for part in _PASSAGE_END.split(text)]
    return bz2.compress(json.dumps([list(passages), order]).encode())
