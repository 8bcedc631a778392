"""What `examine` and `watch` cost, beside plain training steps of the same model."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, redirect_stderr
from io import StringIO
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import torchclinic as clinic
from torchclinic.examination.observe.hooks import active_observer

CLOSE_STEPS, LATER_STEPS = 30, 64
Build = Callable[[], tuple[nn.Module, Tensor, Tensor]]


class Block(nn.Module):
    def __init__(self, given: int, width: int) -> None:
        super().__init__()
        stride = width // given
        self.body = nn.Sequential(
            *self.convolution(given, width, 3, stride),
            nn.ReLU(),
            *self.convolution(width, width, 3),
        )
        self.skip = nn.Sequential(*(self.convolution(given, width, 1, stride) * (stride > 1)))

    @staticmethod
    def convolution(given: int, width: int, size: int, stride: int = 1) -> list[nn.Module]:
        return [nn.Conv2d(given, width, size, stride, size // 2, bias=False), nn.BatchNorm2d(width)]

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.skip(x)).relu()


def resnet_18() -> tuple[nn.Module, Tensor, Tensor]:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    model = nn.Sequential(
        *Block.convolution(3, 64, 7, 2),
        *(nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *map(Block, widths, widths[1:]),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)),
    )
    return model, torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50257, 768), nn.Embedding(1024, 768)
        nn.init.normal_(self.tokens.weight, std=0.02)
        layer = nn.TransformerEncoderLayer(768, 12, 3072, 0.1, "gelu", 1e-5, True, True)
        self.blocks = nn.TransformerEncoder(layer, 12, nn.LayerNorm(768), False)

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        x = self.tokens(tokens) + self.positions.weight[:length]
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        return self.blocks(x, mask, is_causal=True) @ self.tokens.weight.T


def gpt_2() -> tuple[nn.Module, Tensor, Tensor]:
    return GPT(), torch.randint(50257, (2, 128)), torch.randint(50257, (2, 128))


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def train(build: Build, watched: bool, turns: Connection) -> None:
    """Do each action that is asked for, and answer with the time taken and the peak memory."""
    idle = peak()
    model, x, y = build()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-8)  # or later steps would differ

    def loss(output: Tensor) -> Tensor:
        return F.cross_entropy(output.flatten(0, -2), y.flatten())

    def step() -> None:
        optimizer.zero_grad()
        loss(model(x)).backward()
        optimizer.step()

    def examine() -> None:
        clinic.examine(model, x, loss=loss, optimizer=optimizer)

    def paused_step() -> None:
        with active_observer().paused():
            step()

    actions = {"step": step, "examine": examine, "paused step": paused_step}
    step()
    with redirect_stderr(StringIO()), clinic.watch() if watched else nullcontext():
        while action := turns.recv():
            turns.send((seconds(actions[action]), peak() - idle))


class Turn(NamedTuple):
    seconds: float
    peak: float


class Trainer:
    """A process of its own, so that the peak memory is one model's."""

    def __init__(self, build: Build, watched: bool) -> None:
        self.turns, theirs = multiprocessing.Pipe()
        spawn = multiprocessing.get_context("spawn")
        self.process = spawn.Process(target=train, args=(build, watched, theirs), daemon=True)
        self.process.start()

    def take(self, action: str) -> Turn:
        self.turns.send(action)
        return Turn(*self.turns.recv())

    def stop(self) -> None:
        self.turns.send(None)
        self.process.join()


def ratios(pairs: list[tuple[Turn, Turn]]) -> list[float]:
    return [other.seconds / plain.seconds for plain, other in pairs]


def measure(build: Build) -> None:
    """Steps are timed in pairs, since a shared host's speed drifts by more than watching costs.

    Even two plain processes differ by a few percent, in the time that their page faults take. That
    is more than the light watch costs, so both steps of a later pair run in the watched process.
    """
    plain, watched = Trainer(build, watched=False), Trainer(build, watched=True)

    pairs = [(plain.take("step"), watched.take("step")) for _ in range(CLOSE_STEPS)]
    later = []
    for _ in range(LATER_STEPS // 2):  # Each kind of step comes first in half of the pairs.
        turns = [watched.take(action) for action in ("paused step", "step", "step", "paused step")]
        later += [(turns[0], turns[1]), (turns[3], turns[2])]
    trials = [(plain.take("step"), plain.take("examine")) for _ in range(3)]
    plain.stop()
    watched.stop()

    step, memory = statistics.median(turn.seconds for turn, _ in pairs), pairs[-1][0].peak
    low, middle, high = (q - 1 for q in statistics.quantiles(ratios(later)))
    print(
        f"{build.__name__}: a step takes {step:.2f} s and {memory:,.0f} MB. "
        f"examine: {statistics.median(ratios(trials)):.1f} steps, "
        f"{trials[-1][1].peak / memory:.2f} times the memory. "
        f"watch: {statistics.mean(ratios(pairs)) - 1:+.1%} for {CLOSE_STEPS} steps, "
        f"then {middle:+.1%} (quartiles {low:+.1%} and {high:+.1%}), with a peak of "
        f"{pairs[-1][1].peak:,.0f} MB and then {later[-1][1].peak:,.0f} MB.",
        flush=True,
    )


def fixed_cost() -> None:
    """With as many layers and weights as ResNet-18 but no arithmetic, the cost is all ours."""
    model, x = nn.Sequential(*(nn.Linear(1, 1) for _ in range(64))), torch.ones(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), 1e-5)

    def steps(number: int) -> None:
        for _ in range(number):
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()

    plain = min(seconds(lambda: steps(160)) for _ in range(10))
    with redirect_stderr(StringIO()), clinic.watch():
        watched = min(seconds(lambda: steps(160)) for _ in range(10))
    print(f"watch adds {(watched - plain) / 0.16:.2f} ms to a step of 64 tiny layers.")


if __name__ == "__main__":
    fixed_cost()
    for chosen in [m for m in (resnet_18, gpt_2) if m.__name__ in sys.argv or len(sys.argv) == 1]:
        measure(chosen)
