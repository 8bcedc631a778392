"""What compiling and running give back."""

from dataclasses import dataclass, field
from typing import Any

from torchclinic.errors import ClinicError


@dataclass(frozen=True)
class Run:
    """What a program printed, and what it passed to `clinic::report`."""

    output: str = ""
    reports: dict[str, Any] = field(default_factory=dict, repr=False)
    failure: str | None = None
    """Why the program did not compile or did not finish; None if it did."""


class CompileError(ClinicError):
    """The cell is at fault. The message is short; `log` is all that the compiler said."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class RunError(ClinicError):
    """The program crashed, threw, hung or left early. `run` is what it had done by then."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.failure)
        self.run = run
