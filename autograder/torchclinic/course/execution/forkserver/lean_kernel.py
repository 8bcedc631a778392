"""ipykernel, less the work that only a person at a notebook would notice."""

import sys
import zlib
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from ipykernel import compiler, ipkernel
from ipykernel.iostream import OutStream
from traitlets import Float, Type


class QuietOutStream(OutStream):
    """Each cell flushes several times, and waits for another thread every time."""

    _is_written = False

    def write(self, string: str) -> int | None:  # type: ignore[override]
        length = super().write(string)
        self._is_written = True
        return length

    def flush(self) -> None:
        if self._is_written:
            self._is_written = False
            super().flush()


class _QuickNames(compiler.XCachingCompiler):
    """ipykernel names a cell's file by a hash that it works out in Python, byte by byte."""

    def get_code_name(self, raw_code: str, code: str, number: int) -> str:
        return f"{compiler.get_tmp_directory()}/{zlib.crc32(ascii(raw_code).encode())}.py"


class LeanKernel(ipkernel.IPythonKernel):
    """A runner waits for outputs and for `idle`. Every other message only costs it time."""

    compiler_class = Type(_QuickNames)
    _execute_sleep = Float(0)  # lets outputs overtake the reply, but `idle` follows them anyway

    def __init__(self, **settings: Any) -> None:
        # It lists every module for its debugger. In a fork, that copies thousands of pages.
        with patch.object(ipkernel, "sys", SimpleNamespace(**vars(sys) | {"modules": {}})):
            super().__init__(**settings)

    def _publish_status(self, status: str, *rest: Any, **named: Any) -> None:
        if status != "busy":
            super()._publish_status(status, *rest, **named)

    def _publish_execute_input(self, *_: Any, **__: Any) -> None:
        pass
