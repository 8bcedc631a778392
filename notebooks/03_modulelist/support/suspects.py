"""Sound and broken models for exercise 7, and a watch on what a test does to them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from torchclinic import device
from torchclinic.checks import Wrong

WIDTH = 4


def linear() -> nn.Module:
    """Made on the runner's device, since `.to()` would never find the unregistered ones."""
    return nn.Linear(WIDTH, WIDTH).to(device())


class Suspect(nn.Module):
    """Calls each of `route` in turn. It holds only `parts`, under the names given."""

    def __init__(self, route: Sequence[Callable[[Tensor], Tensor]], **parts: object) -> None:
        super().__init__()
        self.runs = 0
        self.follow = lambda x: reduce(lambda value, step: step(value), route, x)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x: Tensor) -> Tensor:
        self.runs += 1
        return self.follow(x)


@contextmanager
def left_as_found(model: nn.Module) -> Iterator[None]:
    """Require that the block leaves no trace. Global hooks are put back either way."""
    # torch has no public way to list hooks.
    tables = [
        table
        for name, table in vars(torch_module).items()
        if name.startswith("_global_") and isinstance(table, dict)
    ]
    modules = list(model.modules())
    tables += [table for m in modules for table in (m._forward_hooks, m._forward_pre_hooks)]
    saved = [dict(table) for table in tables]
    modes = [module.training for module in modules]
    call = nn.Module.__call__
    try:
        yield
        # Only the tables of hooks count: `remove()` leaves stale entries in some of the others.
        pairs = list(zip(tables, saved, strict=True))
        added = any(callable(now[key]) for now, then in pairs for key in now if key not in then)
        added = added or nn.Module.__call__ is not call
        removed = any(key not in now for now, then in pairs for key in then)
    finally:
        nn.Module.__call__ = call  # type: ignore[method-assign]
        for table, contents in zip(tables, saved, strict=True):
            table.clear()
            table.update(contents)
    if added:
        raise Wrong(
            "hook_left",
            "Your function left a hook behind. This check has removed it.",
            "A global hook goes on running for every module in the process. Is it removed on "
            "every way out of your function, an error included?",
        )
    if removed:
        saw = "Your function removed a hook that somebody else had registered."
        raise Wrong("other_hooks_removed", saw, "Remove your own hook alone, by its handle.")
    if list(model.modules()) != modules:
        saw = "Your function changed which modules the model has registered."
        raise Wrong("model_changed", saw, "A test should report a bug, and leave it there.")
    if [module.training for module in modules] != modes:
        saw = "Your function left the model in a different mode."
        raise Wrong(
            "mode_changed", saw, "Run the model as it comes, without `eval()` or `train()`."
        )
