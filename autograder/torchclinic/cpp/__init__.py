"""C++ cells, compiled against the libtorch of the installed torch: `%load_ext torchclinic.cpp`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from torchclinic.cpp import toolchain
from torchclinic.cpp.answers import Answer, expect
from torchclinic.cpp.build import Harness
from torchclinic.cpp.cache import cache_folder
from torchclinic.cpp.results import CompileError, Run, RunError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = [
    "Answer",
    "CompileError",
    "Harness",
    "Run",
    "RunError",
    "cache_folder",
    "expect",
    "self_test",
    "warm",
]


def self_test() -> str:
    """Prove that a compiler gets two real threads with libtorch, and describe it in one line.

    Builds no header and uses no cache. Raises `Unavailable` with the remedy.
    """
    tools = toolchain.first_working(toolchain.with_linker)
    return (
        f"{tools.compiler.version} ({tools.compiler.command[0]}), "
        f"{tools.linker or 'default'} linker, libtorch {tools.torch.version}, two OpenMP threads"
    )


def warm(progress: toolchain.Progress | None = None) -> Path:
    """Build the precompiled header unless it is cached, and return its folder.

    Messages go to `progress`, or to stderr. Raises `Unavailable` with the remedy.
    """
    return toolchain.find(progress or (lambda message: print(message, file=sys.stderr))).folder


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%load_ext`. It looks for no compiler yet, so it cannot fail for want of one."""
    from torchclinic.cpp.magic import CppMagics

    shell.register_magics(CppMagics)
