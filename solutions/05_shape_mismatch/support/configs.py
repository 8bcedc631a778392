"""Compare nested configs entry by entry."""

from collections.abc import Iterator
from typing import Any

Path = tuple[Any, ...]


def entries(config: dict[Any, Any], above: Path = ()) -> dict[Path, Any]:
    """Every value that is not a dict with entries of its own, under the keys that lead to it."""
    found: dict[Path, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict) and value and len(above) < 20:  # a dict may hold itself
            found |= entries(value, (*above, key))
        else:
            found[(*above, key)] = value
    return found


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def differences(found: dict[Any, Any], wanted: dict[Any, Any]) -> list[str]:
    """A clause for each entry that differs, in its value or in its type."""
    have, want = entries(found), entries(wanted)
    return [
        *(
            f"`{dotted(path)}` is `{have[path]!r}` instead of `{value!r}`"
            for path, value in want.items()
            if path in have and (type(have[path]) is not type(value) or have[path] != value)
        ),
        *(f"`{dotted(path)}` is new" for path in have if path not in want),
        *(f"`{dotted(path)}` is gone" for path in want if path not in have),
    ]


def listed(clauses: list[str]) -> str:
    return "; ".join(clauses[:3]) + (f"; and {len(clauses) - 3} more" if len(clauses) > 3 else "")


def containers(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    """Every dict, list and set in `value`, at any depth."""
    if isinstance(value, dict | list | set):
        yield path, value
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from containers(item, (*path, key))
