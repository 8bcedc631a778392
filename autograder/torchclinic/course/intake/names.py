"""Names of people and files: making them safe, and telling when two are the same."""

import re
import unicodedata
from functools import lru_cache

from pathvalidate import sanitize_filename
from pathvalidate.handler import ReservedNameHandler

_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


def nfc(text: str) -> str:
    """Accents joined to their letters; macOS stores them apart."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """Equal for names that some file system takes for the same."""
    return nfc(text).casefold()


def safe_id(text: str) -> str:
    """An id that is one folder anywhere, and holds nothing that a glob or the exchange reads."""
    kept = (c if unicodedata.category(c)[0] in "LMN" or c in ".@-" else " " for c in nfc(text))
    spaced = "".join(kept) if re.search(r"[^\w.@-]", text) else nfc(text)
    return safe_file_name("_".join(spaced.split()).lstrip(".@-").rstrip(".") or "student", 100)


@lru_cache(maxsize=4096)  # most students' files have the same name
def safe_file_name(name: str, most_bytes: int = 240) -> str:
    """One part of a path, as every system can store it."""
    return sanitize_filename(
        name,
        "_",
        max_len=most_bytes,
        null_value_handler=lambda _: "_",
        reserved_name_handler=ReservedNameHandler.add_leading_underscore,
    )


def words(name: str) -> list[str]:
    """The words of a name, without case, accents or punctuation."""
    plain = unicodedata.normalize("NFKD", name.casefold()).translate(_PLAIN_LETTERS)
    return re.findall(r"[^\W_]+", re.sub(r"[\u0300-\u036f'’]", "", plain))


def spellings(name: str) -> set[str]:
    """A name run together, starting from each word: `Ann Lee` is `annlee` and `leeann`."""
    parts = words(name)
    return {"".join(parts[start:] + parts[:start]) for start in range(len(parts))}


def split_name(name: str) -> tuple[str | None, str | None]:
    """First and last name, from `Last, First` or `First Last`."""
    if "," in name:
        last, _, first = name.rpartition(",")
    else:
        first, _, last = name.strip().rpartition(" ")
    return first.strip() or None, last.strip() or None
