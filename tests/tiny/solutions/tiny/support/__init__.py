from collections.abc import Callable

import torch

from torchclinic.checks import Exercise, Lesson, NotAttempted, Wrong, is_close, require_type

halving = Exercise("halve", "Halve a tensor", ("halve",), ("What does `//` do?", "Try 3 // 2."))
adding = Exercise("total", "Add up a list", ("total",), ("There is a builtin.", "Or loop."))


@halving.core("Odd numbers keep their half")
def keeps_fractions(halve: Callable[[torch.Tensor], object]) -> None:
    half = require_type(halve(torch.tensor([3.0])), torch.Tensor, "The result", "a tensor")
    if is_close(half, [1.0]):
        raise NotAttempted("Half of 3 is still 1.", "The division rounds down.")
    if not is_close(half, [1.5]):
        raise Wrong("value", f"Half of 3 came out as `{half.tolist()}`.")


@adding.core("Two numbers add up")
def adds_two(total: Callable[[list[int]], object]) -> None:
    if (found := total([2, 3])) != 5:
        raise Wrong("sum", f"2 and 3 made `{found!r}`.")


lesson = Lesson("A tiny lesson", [halving, adding])
