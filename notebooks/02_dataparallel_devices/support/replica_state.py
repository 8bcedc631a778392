"""Exercise 5: three habits that assume that `self` is the one and only model."""

from collections.abc import Callable
from inspect import ismethod

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from support.recording import Run
from support.watching import (
    backward,
    build,
    difference,
    picture,
    same_gradients,
    tensor_from,
    watched,
    weights_of,
)
from torchclinic import device, gpus
from torchclinic.checks import Exercise, Wrong, diagnose, is_close

Kind = Callable[..., object]
Encode = Callable[[nn.Module, Tensor], object]

exercise = Exercise(
    "replica_state",
    "Three habits that a replica breaks",
    names=("Encoder", "encode"),
    hints=(
        "Take one failure at a time. A replica has no `parameters()`, but the demonstration above "
        "still reached its weight. How?",
        "`self.plain` is a function tied to the `self` of the moment when you looked it up. What "
        "could the constructor store instead, so that the looking up happens in `forward`?",
        "`encode` runs once a batch, outside every replica, and sees all the rows. It may be given "
        "the wrapper, though. Where does `nn.DataParallel` keep the model that it wraps?",
    ),
)


def call(
    encode: Encode,
    model: nn.Module,
    x: Tensor,
    where: str,
    is_starter: Callable[[str], bool] = lambda diagnosis: False,
) -> tuple[Tensor, Run]:
    hidden = Wrong(
        "wrapper_attribute",
        f"{where}, `encode` asked the wrapper for an attribute of the encoder.",
        "`nn.DataParallel` is a module of its own, and does not pass attributes on. The encoder "
        "is one of its children.",
    )
    with (
        diagnose(hidden, AttributeError, "'DataParallel' object has no attribute"),
        watched(model, where, is_starter) as run,
    ):
        output = encode(model, x)
    if isinstance(model, nn.DataParallel) and not run.lanes:
        raise Wrong(
            "bypassed",
            f"{where}, `encode` never called the wrapper.",
            "Calling the encoder inside it runs the whole batch on one GPU.",
        )
    return tensor_from(output, "What `encode` returns"), run


def compare(
    encoder: nn.Module,
    encode: Encode,
    x: Tensor,
    where: str,
    *,
    residual: bool,
    parallel: bool = True,
    is_starter: Callable[[str], bool] = lambda diagnosis: False,
) -> None:
    """Compare outputs and gradients with the same arithmetic on the CPU."""
    width = x.shape[1]
    weights = weights_of(encoder, {"layer.weight": (width, width), "layer.bias": (width,)})
    weight, bias = weights.values()
    data = x.cpu().to(weight.dtype)
    expected = linear(data, weight, bias).tanh() + residual * data
    upstream = torch.randn_like(expected)
    expected.backward(upstream)

    model = nn.DataParallel(encoder) if parallel else encoder
    output, run = call(encode, model, x, where, is_starter)
    for index, lane in enumerate(run.lanes):
        if lane.borrowed:
            raise Wrong(
                "uses_original",
                f"{where}, replica {index} did its work with the original's `{lane.borrowed}`.",
                "Moving the data to the original silences the error, and leaves one GPU doing "
                "everything. Why is this replica running the original's code?",
            )
    if output.dtype != weight.dtype:
        saw = f"{where}, the output is `{output.dtype}` and the weights are `{weight.dtype}`."
        raise Wrong(
            "dtype_clash", saw, "The input should take the dtype that the weights have now."
        )
    if not is_close(output, expected):
        formula = "x + tanh(layer(x))" if residual else "tanh(layer(x))"
        raise Wrong(
            "values",
            f"{where}, the output {difference(output, expected)}.",
            f"With `residual={residual}` the encoder computes `{formula}`.",
            picture(run),
        )
    backward(output, upstream, where)
    same_gradients(encoder, weights, where)


def rows_seen(encoder: nn.Module) -> int:
    with diagnose(Wrong("no_counter", "The encoder's `rows_seen` could not be read as a number.")):
        return int(encoder.rows_seen)  # type: ignore[arg-type]


def counts(encoder: nn.Module, encode: Encode, model: nn.Module, x: Tensor, where: str) -> None:
    """One call of `encode(model, x)` must add the rows of `x` to the encoder's count."""
    before = rows_seen(encoder)
    _, run = call(encode, model, x, where)
    grown = rows_seen(encoder) - before
    if grown == len(x):
        return
    saw = f"{where}, {len(x)} rows took `rows_seen` from {before} to {before + grown}."
    if run.replicated and grown == 0:
        diagnosis = "count_lost"
        why = (
            "Whatever `forward` assigns to `self` goes with the replica, and whatever is assigned "
            "to the wrapper stays on the wrapper. Which object gets your count?"
        )
    elif run.replicated and (grown,) == (run.lanes[0].given or ())[:1]:
        diagnosis = "first_replica_only"
        why = (
            "That is replica 0's share. Its buffers share memory with the original's, and the "
            "other replicas' do not. Which code sees the whole batch?"
        )
    elif grown == 2 * len(x):
        diagnosis, why = "counted_twice", "With no replica, what `forward` counts is kept as well."
    else:
        diagnosis, why = "count", "Each call of `encode` should add the batch's rows to the total."
    raise Wrong(diagnosis, saw, why, picture(run))


@exercise.core("Each replica computes with its own weights")
def replicas(kind: Kind, encode: Encode) -> None:
    with gpus(2, quiet=True):
        encoder = build(kind, "Encoder", 4, True).to("cuda:0")
        still_bound = any(map(ismethod, vars(encoder).values()))
        compare(
            encoder,
            encode,
            torch.randn(5, 4).to("cuda:0"),
            "Under DataParallel on two GPUs",
            residual=True,
            is_starter=lambda diagnosis: diagnosis == "empty_parameters" and still_bound,
        )


@exercise.visible("Whole-number inputs are still converted")
def converts(kind: Kind, encode: Encode) -> None:
    encoder = build(kind, "Encoder", 4, False).to(device())
    x = torch.randint(0, 4, (5, 4), dtype=torch.uint8).to(device())
    compare(encoder, encode, x, "For a `uint8` input", residual=False, parallel=False)


@exercise.visible("Every row is counted once, wrapped or not")
def counter(kind: Kind, encode: Encode) -> None:
    with gpus(2, quiet=True):
        encoder = build(kind, "Encoder", 4, True).to("cuda:0")
        x = torch.randn(5, 4).to("cuda:0")
        counts(encoder, encode, nn.DataParallel(encoder), x, "Under DataParallel on two GPUs")
        counts(encoder, encode, encoder, x, "Without DataParallel")
