"""Replace attributes for a while, and put back exactly what was there."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import internals

Patch = tuple[Any, str, Any]  # owner, attribute, replacement
_ABSENT = object()


def public(owner: Any, **replacements: Any) -> list[Patch]:
    return [(owner, name, value) for name, value in replacements.items()]


def private(**replacements: Any) -> list[Patch]:
    """Patches for torch's private names, by their aliases in `internals`."""
    return [(*internals.place_of(alias), value) for alias, value in replacements.items()]


@contextlib.contextmanager
def applied(patches: Iterable[Patch]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for owner, name, value in patches:
            original = vars(owner).get(name, _ABSENT)
            setattr(owner, name, value)
            if original is _ABSENT:
                undo.callback(delattr, owner, name)
            else:
                undo.callback(setattr, owner, name, original)
        yield


def in_new_threads(modes: Callable[[], contextlib.AbstractContextManager[Any]]) -> list[Patch]:
    """Torch's modes belong to one thread, and DataParallel starts a thread for each replica."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_with_modes(thread: threading.Thread) -> None:
        run = thread.run

        def run_with_modes() -> None:
            del vars(thread)["run"]
            with modes():
                run()

        vars(thread)["run"] = run_with_modes
        start(thread)

    return public(threading.Thread, start=start_with_modes)
