"""How a check says that an answer is not right."""

import re
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from torchclinic.errors import ClinicError

T = TypeVar("T")


class Failure(Exception):
    """What a check saw, why that happens, and a figure that is drawn only if it is shown."""

    hints: tuple[str, ...] = ()  # set on a failure whose hints are not the exercise's

    def __init__(
        self, diagnosis: str, saw: str, why: str = "", figure: Callable[[], Any] | None = None
    ) -> None:
        super().__init__(saw)
        self.diagnosis, self.saw, self.why, self.figure = diagnosis, saw, why, figure


class Wrong(Failure):
    """A mistake. `diagnosis` names it, for the answer bank and the class report."""


class NotAttempted(Failure):
    """The starter's symptom is still there. An answer that differs from it is "not mended"."""

    def __init__(self, saw: str, why: str = "", figure: Callable[[], Any] | None = None) -> None:
        super().__init__("not_attempted", saw, why, figure)


@contextmanager
def diagnose(
    failure: Failure,
    error: type[Exception] | tuple[type[Exception], ...] = Exception,
    match: str = "",
) -> Iterator[None]:
    """Report a known exception as `failure`. The student still sees it at their own line."""
    try:
        yield
    except (Failure, ClinicError):
        raise
    except error as exception:
        if is_stub(exception) or not re.search(match, str(exception)):
            raise
        raise failure from exception


def is_stub(exception: BaseException) -> bool:
    """True for nbgrader's `raise NotImplementedError()`; torch's own carry a message."""
    return isinstance(exception, NotImplementedError) and not exception.args


def require_type(value: object, kind: type[T], what: str, wanted: str) -> T:
    """Return `value`, or fail if it is no `kind`. `what` names it; `wanted` is, say, "a tensor"."""
    if isinstance(value, kind):
        return value
    if value is None:
        raise Wrong(
            "returns_none",
            f"{what} is `None`, and should be {wanted}.",
            "A function gives `None` when it ends without a `return`, and so do most functions "
            "that change their argument in place.",
        )
    found = f"the `{type(value).__name__}` `{reprlib.repr(value)}`"
    raise Wrong("wrong_type", f"{what} is {found}, and should be {wanted}.")


def require_verdict(value: object, what: str) -> bool:
    """`value` as a `bool`. A single truth value from torch or NumPy will do."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    return require_type(value, bool, what, "`True` or `False`")


def is_close(actual: object, expected: object, rtol: float = 1e-4, atol: float = 1e-5) -> bool:
    """Equal shapes and nearly equal values, on any devices and in any dtypes. NaN is never close.

    The default tolerances allow for float32 sums taken in another order, as a GPU takes them.
    """
    if type(actual) is type(expected) is float and actual == expected:
        return True
    import torch

    from torchclinic import torch_internals

    def plain(value: object) -> torch.Tensor:
        if isinstance(value, torch.Tensor):  # a subclass may answer comparisons as it likes
            is_plain = type(value) in torch_internals.ORDINARY
            return value if is_plain else torch.Tensor.as_subclass(value, torch.Tensor)
        return torch.tensor(value, dtype=torch.float64, device="cpu")

    with torch_internals.beneath_modes(actual, expected):
        wanted = plain(expected)
        try:
            found = plain(actual)
            is_alike = (found.device, found.dtype) == (wanted.device, wanted.dtype)
            if is_alike and torch.equal(found, wanted):
                return True  # the usual case, and far quicker
            found = torch.detach(found).cpu().double()
        except (TypeError, ValueError, RuntimeError):
            return False
        wanted = wanted.detach().cpu().double()
        return found.shape == wanted.shape and torch.allclose(found, wanted, rtol=rtol, atol=atol)
