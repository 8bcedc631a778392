"""Exercise 2: a stored device, and a copy that cuts the graph."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.functional import linear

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
from torchclinic import gpus
from torchclinic.checks import Exercise, Wrong, is_close

Net = Callable[..., object]

exercise = Exercise(
    "portable_net",
    "A network that runs wherever it is put",
    names=("PortableNet",),
    hints=(
        "In the figure, where is replica 1's slice just before `forward` starts? Where are replica "
        "1's weights?",
        "The first line of `forward` does three things to `x`: it copies it, fixes its dtype and "
        "moves it. Which of the three does the contract need?",
        "`nn.Linear` runs on every device and in every dtype. How much does its own `forward` "
        "know about devices?",
    ),
)


def compare(
    net: Net,
    where: str,
    *,
    sizes: tuple[int, int, int] = (5, 4, 2),
    device: torch.device | str = "cuda:0",
    dtype: torch.dtype = torch.float32,
    parallel: bool = False,
    input_gradient: bool = False,
    is_starter: Callable[[str], bool] = lambda diagnosis: False,
) -> None:
    """Run a new net on (rows, inputs, outputs), and compare it with the arithmetic on the CPU."""
    rows, n_inputs, n_outputs = sizes
    model = build(net, "PortableNet", n_inputs, n_outputs).to(device, dtype)
    shapes = {"hidden.weight": (16, n_inputs), "hidden.bias": (16,)}
    weights = weights_of(
        model, shapes | {"head.weight": (n_outputs, 16), "head.bias": (n_outputs,)}
    )
    w1, b1, w2, b2 = weights.values()
    data = torch.randn(rows, n_inputs, dtype=dtype, requires_grad=True)
    expected = linear(linear(data, w1, b1).tanh(), w2, b2)
    upstream = torch.randn(rows, n_outputs, dtype=dtype)
    expected.backward(upstream)

    x = data.detach().to(device, copy=True).requires_grad_(input_gradient)
    called = nn.DataParallel(model) if parallel else model
    with watched(called, where, is_starter) as run:
        output = called(x)
    output = tensor_from(output)
    if (output.device, output.dtype) != (x.device, dtype):
        raise Wrong(
            "output_moved",
            f"{where}, the output is `{output.dtype}` on `{output.device}`.",
            f"The caller chose `{dtype}` on `{x.device}`. What in your code overrules that?",
            picture(run),
        )
    if not is_close(output, expected):
        raise Wrong(
            "values",
            f"{where}, the output {difference(output, expected)}.",
            "The network should still compute `head(tanh(hidden(x)))`.",
            picture(run),
        )
    if dtype == torch.float64 and not is_close(output, expected, rtol=1e-11, atol=1e-11):
        error = (output.detach().cpu() - expected).abs().max()
        raise Wrong(
            "precision",
            f"{where}, the output is out by as much as {error:.2g}.",
            "That is more than this dtype's rounding. Does `x` pass through a narrower dtype?",
        )
    backward(output, upstream, where)
    same_gradients(model, weights, where)
    if input_gradient and not is_close(x.grad, data.grad):
        raise Wrong(
            "graph_cut",
            f"{where}, the weights got their gradients, but `x.grad` is "
            f"{'`None`' if x.grad is None else 'wrong'}.",
            "Whatever came before this network would never learn. `torch.tensor(x)` and "
            "`x.detach()` both start a new graph. Does `x` need copying at all?",
        )


def _cuts(net: Net) -> bool:
    """True while the starter's second bug is there too."""
    x = torch.zeros(2, 4).to("cuda:0").requires_grad_()
    try:
        build(net, "PortableNet", 4, 2).to("cuda:0")(x).sum().backward()
    except Exception:
        return False
    return x.grad is None


@exercise.core("On two GPUs, outputs and weight gradients match one device's")
def two_gpus(net: Net) -> None:
    with gpus(2, quiet=True):
        compare(
            net,
            "Under DataParallel on two GPUs",
            parallel=True,
            is_starter=lambda diagnosis: diagnosis == "fixed_device" and _cuts(net),
        )


@exercise.visible("Gradients reach the input")
def input_gradient(net: Net) -> None:
    with gpus(2, quiet=True):
        compare(net, "Under DataParallel on two GPUs", parallel=True, input_gradient=True)


@exercise.visible("It runs on the CPU of a machine that has GPUs")
def on_cpu(net: Net) -> None:
    with gpus(2, quiet=True):
        compare(net, "After `.to('cpu')`", device="cpu")
