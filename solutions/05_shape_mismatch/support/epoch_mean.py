"""Exercise 7: the number that the scheduler is told."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

import torch
from torch import Tensor

from torchclinic import device
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, require_type

exercise = Exercise(
    "epoch_mean",
    "Report the right number",
    names=("epoch_mean",),
    hints=(
        "Follow `count` from the first line to the last. How many jobs does it do, and what is "
        "its value at the division?",
        "One batch has four examples with a mean loss of 1, and another has one example with a "
        "loss of 6. Work out the mean over the five examples by hand. What did you need to know?",
    ),
)

EpochMean = Callable[..., object]


def examine(
    epoch_mean: EpochMean, sizes: Sequence[int], losses: Sequence[float], once: bool = False
) -> None:
    """Run an epoch of batches with these sizes and mean losses. `once` makes it a generator."""
    pairs = list(zip(sizes, losses, strict=True))
    batches = [torch.full((size, 3), loss).to(device()) for size, loss in pairs]
    events: list[object] = []
    stepped: list[int] = []

    def step(batch: Tensor) -> Tensor:
        events.append("step")
        stepped.append(len(batch))
        return batch.mean() * torch.ones((), device=batch.device, requires_grad=True)

    why = "A stream of batches may have no length and no indices. Count as you go."
    unsized = Wrong("needs_a_list", "Your function failed on a generator of batches.", why)
    with diagnose(unsized, TypeError, "generator"):
        result = epoch_mean((b for b in batches) if once else batches, step, events.append)
    why = "Ray sends the metric to another process, and a tensor would bring its graph along."
    if isinstance(result, Tensor):
        raise Wrong("returns_tensor", "The result is a tensor, and should be a `float`.", why)
    found = require_type(result, float, "The result", "a `float`")
    if events.count("step") != len(batches):
        saw = f"`step` was called {events.count('step')} times for {len(batches)} batches."
        raise Wrong("step_count", saw, "It trains the model, so each batch gets exactly one call.")
    if stepped != list(sizes):
        saw = f"The batches had the sizes {list(sizes)}, and `step` was given the sizes {stepped}."
        raise Wrong("step_order", saw, "It should get each batch as it is, in the order given.")

    wanted = fmean([loss for size, loss in pairs for _ in range(size)])
    if not _near(found, wanted):
        saw = f"Batches of sizes {list(sizes)} had the losses {list(losses)}. "
        saw += f"You returned {found:.4g}, and the mean for an example is {wanted:.4g}."
        raise _why_not(found, wanted, pairs, saw)
    stated = [event for done in range(len(batches)) for event in ("step", done + 1)] + [-1]
    if events != stated:
        raise Wrong(
            "progress_calls",
            f"The calls of `step`, and the numbers given to `progress`, went `{events}`. They "
            f"should go `{stated}`.",
            "The progress bar still needs its count after each batch, and its -1 at the end.",
        )


def _near(found: float, wanted: float) -> bool:
    return math.isclose(found, wanted, rel_tol=1e-4, abs_tol=1e-6)


def _why_not(
    found: float, wanted: float, pairs: Sequence[tuple[int, float]], saw: str
) -> Wrong | NotAttempted:
    losses = [loss for _, loss in pairs]
    if _near(found, -sum(losses)):
        return NotAttempted(saw, "That is minus their sum: the worse a trial, the lower it looks.")
    if _near(found, -wanted):
        return Wrong("sign", saw, "A loss can be negative, and its mean has to keep its sign.")
    if _near(abs(found), abs(sum(losses))) or _near(abs(found), abs(sum(n * v for n, v in pairs))):
        return Wrong("still_a_sum", saw, "That is a sum, whatever its sign. What do you divide by?")
    if _near(found, fmean(losses)):
        why = "That is the mean of the batches' means, which gives a small batch as much say as "
        return Wrong("mean_of_means", saw, why + "a full one. How many examples is each worth?")
    return Wrong("value", saw, "Every example should count once, whichever batch it was in.")


def require_empty_refused(epoch_mean: EpochMean, batches: object) -> None:
    saw = "An epoch with no batches should raise `ValueError`"
    why = "It has no mean, and a made-up 0 would be the best loss in the search."
    with diagnose(Wrong("empty_other_error", f"{saw}, and raised another error.", why)):
        try:
            result = epoch_mean(batches, lambda batch: batch.mean(), lambda done: None)
        except ValueError:
            return
    raise Wrong("empty_accepted", f"{saw}. You returned `{result!r}`.", why)


@exercise.core("Equal batches give their mean, and the progress bar is kept informed")
def equal_batches(epoch_mean: EpochMean) -> None:
    examine(epoch_mean, [4, 4, 4], [3.0, 2.0, 1.75])


@exercise.visible("A short last batch counts for less")
def short_batch(epoch_mean: EpochMean) -> None:
    examine(epoch_mean, [4, 4, 1], [1.0, 2.0, 6.0])
