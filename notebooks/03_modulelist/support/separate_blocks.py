"""Exercise 4: one block under several names."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from support import ownership
from support.ownership import Factory
from support.tracing import Trace
from torchclinic.checks import Exercise, NotAttempted, Wrong

exercise = Exercise(
    "separate_blocks",
    "Blocks of their own",
    names=("make_tower",),
    hints=(
        "Try `tower = make_tower(4, 3)`, then `tower[0] is tower[1]`.",
        "A layer is made when its constructor runs. How many times does `nn.Linear(...)` run "
        "in your function, and how many layers do you want?",
        "Repeating the name `block`, by `*` or by a loop, makes nothing new. The code that "
        "builds a block has to be the thing that is repeated.",
    ),
)


def examine(factory: Factory, width: int, depth: int) -> tuple[nn.Module, Tensor, Trace]:
    """Build the tower, and require `depth` of the stated blocks with nothing in common."""
    tower = ownership.build(factory, width, depth)
    x = torch.randn(32, width)
    [found] = ownership.require_registered(tower.train(), [(x,)])
    call = f"make_tower({width}, {depth})"
    ownership.require_sizes(found, [(width, width)] * depth, call)
    _require_own_weights(tower, found)
    _require_own_norms(tower, found, call)

    # Each block is judged from its own input, since batch norm magnifies rounding errors.
    block = "linear, batch norm and ReLU in each block, and nothing else"
    ownership.require_output(found.linears[0].input, x, block)
    results = [*(layer.input for layer in found.linears[1:]), found.output]
    for layer, norm, result in zip(found.linears, found.norms, results, strict=True):
        hidden = nn.functional.batch_norm(
            layer(layer.input), None, None, norm["weight"], norm["bias"], training=True
        )
        ownership.require_output(result, hidden.relu(), block)
    return tower, x, found


def _require_own_weights(tower: nn.Module, found: Trace) -> None:
    weights = [layer.weight for layer in found.linears]
    distinct = _distinct(weights)
    if distinct == len(weights) == _distinct([layer.bias for layer in found.linears]):
        return
    saw = f"The tower runs {len(weights)} linear layers, and they have tensors in common."
    if distinct == 1 and len(list(tower.children())) == 1:
        why = "The tower holds one block under several names. Where would a second come from?"
        raise NotAttempted(saw, why, ownership.tree(tower))
    why = "The blocks are different objects with the same tensors inside. A new container or a "
    why += "shallow copy only makes new names for them."
    raise Wrong("shared_weights", saw, why, ownership.tree(tower))


def _require_own_norms(tower: nn.Module, found: Trace, call: str) -> None:
    depth = len(found.linears)
    tensors = [tensor for norm in found.norms for tensor in norm.values()]
    if len(found.norms) != depth or any(tensor is None for tensor in tensors):
        raise Wrong(
            "other_norms",
            f"`{call}` should run {depth} batch norm layers, each with weights and running "
            "statistics, and does not.",
            "Keep the block as it was.",
        )
    if _distinct(tensors) < len(tensors):
        raise Wrong(
            "shared_norm",
            "The linear layers are separate, but the blocks share a batch norm's tensors.",
            "A batch norm has weights too, and running statistics of whatever passes through "
            "it. Shared, those describe no one block's activations.",
            ownership.tree(tower),
        )
    owned = {id(tensor) for tensor in [*tower.parameters(), *tower.buffers()]}
    if not set(map(id, tensors)) <= owned:
        saw = "The tower runs a batch norm that it has not registered."
        raise Wrong("norm_unregistered", saw, "What is it kept in?", ownership.tree(tower))


def _distinct(tensors: Sequence[Tensor | None]) -> int:
    return len({tensor.data_ptr() for tensor in tensors if tensor is not None})


def require_own_start(found: Trace) -> None:
    for (i, first), (j, second) in combinations(enumerate(found.linears), 2):
        if torch.equal(first.weight, second.weight):
            raise Wrong(
                "same_start",
                f"Blocks {i} and {j} are separate, but start from exactly the same weights.",
                "A deep copy duplicates the numbers as well. When does a layer draw its random "
                "weights?",
            )


@exercise.core("No two blocks share weights or running statistics")
def are_separate(factory: Factory) -> None:
    examine(factory, 6, 3)


@exercise.core("Each block starts from its own random weights")
def start_apart(factory: Factory) -> None:
    require_own_start(examine(factory, 6, 3)[2])


@exercise.visible("A training step moves every block")
def trains(factory: Factory) -> None:
    tower, x, _ = examine(factory, 6, 3)
    ownership.require_trains(tower, (x,))
