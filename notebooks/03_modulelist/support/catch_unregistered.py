"""Exercise 7: the student writes the test, and we run it on sound and broken models."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from support.ownership import tree
from support.suspects import WIDTH, Suspect, left_as_found, linear
from torchclinic import device
from torchclinic.checks import Exercise, Wrong, require_type

exercise = Exercise(
    "catch_unregistered",
    "Catch the bug in any model",
    names=("find_unregistered",),
    hints=(
        "You need two collections: the modules that ran, and the modules that the model owns. "
        "A search of the model's attributes cannot give you the first.",
        "`model.children()` goes one level down. Which method goes all the way, and includes the "
        "model itself? Modules can be members of a set.",
        "A hook must return `None`, or it replaces the module's output. And Python has a "
        "statement for clean-up that must happen even after an error.",
    ),
)

Finder = Callable[[nn.Module, Tensor], object]


def batch() -> Tensor:
    return torch.randn(3, WIDTH).to(device())


def judge(
    find: Finder,
    model: Suspect,
    strays: Sequence[nn.Module],
    case: str,
    missed: tuple[str, str] = ("missed", "Compare the modules that ran with those it owns."),
) -> None:
    """Require exactly `strays`. `case` describes the model; `missed` diagnoses an omission."""
    with left_as_found(model):
        result = find(model, batch())
    if isinstance(result, set | frozenset | tuple):
        result = list(result)
    found = require_type(result, list, "The result", "a list of modules")
    for item in found:
        require_type(item, nn.Module, "An item of the result", "the module itself")
    if model.runs > 1:
        saw = f"Your function ran the model {model.runs} times."
        raise Wrong("ran_again", saw, "A pass can change a model, as batch norm's does. Run one.")

    saw = f"The model {case}. Your function reported {_names(found)}, "
    saw += f"and should report {_names(strays)}."
    owned = set(model.modules())
    if any(module in owned for module in found):
        why = "You reported a module that is registered. One path of modules from the model to it "
        why += "is enough, however long, and whatever else refers to it."
        raise Wrong("false_alarm", saw, why, tree(model))
    if any(module not in strays for module in found):
        why = "You reported a module that this forward pass does not call."
        raise Wrong("never_called", saw, why, tree(model))
    if any(module not in found for module in strays):
        raise Wrong(missed[0], saw, missed[1])
    if len(found) > len(strays):
        raise Wrong("duplicates", saw, "A module that runs twice is still one module.")


def _names(modules: Sequence[nn.Module]) -> str:
    names = [f"`{type(module).__name__}`" for module in modules]
    return ", ".join(names[:8] + ["..."] * (len(names) > 8)) or "nothing"


@exercise.core("Layers in a plain list are caught")
def plain_list(find: Finder) -> None:
    hidden, head = [linear(), linear()], linear()
    model = Suspect([*hidden, head], hidden=hidden, head=head)
    judge(find, model, hidden, "keeps two linear layers in a plain list, and registers its head")


@exercise.core("A sound model raises no alarm")
def sound(find: Finder) -> None:
    body = nn.Sequential(linear(), nn.Sequential(linear(), nn.Tanh()))
    judge(find, Suspect([body], body=body), [], "is sound, with one `nn.Sequential` in another")


@exercise.visible("A layer without weights is caught too")
def without_weights(find: Finder) -> None:
    head, dropout = linear(), nn.Dropout()
    model = Suspect([dropout, head], extras={"noise": dropout}, head=head)
    why = "Dropout has no parameters and gets no gradient, yet it has to hear `eval()`."
    judge(find, model, [dropout], "keeps its dropout in a plain dict", ("missed_weightless", why))


@exercise.visible("A plain list of registered layers raises no alarm")
def harmless_list(find: Finder) -> None:
    first, second = linear(), linear()
    model = Suspect([first, second], first=first, second=second, order=[first, second])
    judge(find, model, [], "registers two layers as attributes, and has them in a list as well")
