"""Compile a lesson's `support/` once for the class, and not in every kernel."""

import marshal
import warnings
from contextlib import suppress
from functools import lru_cache
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import PurePosixPath
from sys import implementation

from torchclinic.course.files import Files

_CHECKED_BY_HASH = (3).to_bytes(4, "little")  # PEP 552: Python ignores it if the source differs


def bytecode_of(files: Files) -> Files:
    """What Python would put in `__pycache__`. For our own files only."""
    compiled = {}
    for name, source in files.items():
        if (path := PurePosixPath(name)).suffix == ".py":
            cached = path.parent / "__pycache__" / f"{path.stem}.{implementation.cache_tag}.pyc"
            with suppress(SyntaxError, ValueError):  # the kernel will say what is wrong
                compiled[str(cached)] = _compiled(name, source)
    return compiled


@lru_cache(maxsize=256)
def _compiled(name: str, source: bytes) -> bytes:
    with warnings.catch_warnings(action="ignore"):
        code = compile(source, name, "exec", dont_inherit=True, optimize=0)
    return MAGIC_NUMBER + _CHECKED_BY_HASH + source_hash(source) + marshal.dumps(code)
