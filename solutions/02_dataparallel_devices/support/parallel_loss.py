"""Exercise 6: a mean of means is not the mean."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from support.recording import Run
from support.watching import backward, build, picture, same_gradients, tensor_from, watched
from torchclinic import device, gpus
from torchclinic.checks import Exercise, NotAttempted, Wrong, is_close

Kind = Callable[..., object]
Loss = Callable[[nn.Module, Tensor, Tensor], object]

CLASSES, NO_LABEL = 40, -100

exercise = Exercise(
    "parallel_loss",
    "The right mean from uneven slices",
    names=("WithLoss", "parallel_loss"),
    hints=(
        "A mean is a total divided by a count. Once a replica has divided, can you still tell how "
        "much its answer should weigh?",
        "`F.cross_entropy` has a `reduction` argument, and a replica may return a vector, or a "
        "tuple of tensors. Divide once, after the gather.",
        "A row labelled -100 adds nothing to the total. What should it add to the count?",
    ),
)


def compare(
    kind: Kind,
    loss_of: Loss,
    where: str,
    rows: int,
    *,
    unlabelled: Sequence[int] = (),
    perfect_row: bool = False,
    parallel: bool = True,
    on: torch.device | str = "cuda:0",
) -> None:
    """Compare the loss and its gradients with `cross_entropy` on the whole batch, on the CPU."""
    reference = nn.Linear(6, CLASSES)
    if perfect_row:  # so sure of one class that the first row's loss rounds to 0
        reference.bias.detach()[0] += 40
    classifier = copy.deepcopy(reference)
    x = 4 * torch.randn(rows, 6)
    logits = reference(x)
    # Rows get harder towards the end, so that no wrong weighting comes out right by luck.
    ranks = torch.linspace(0, CLASSES - 1, rows).long()
    targets = logits.argsort(dim=1, descending=True)[torch.arange(rows), ranks]
    targets[list(unlabelled)] = NO_LABEL
    expected = cross_entropy(logits, targets)
    expected.backward()

    model = build(kind, "WithLoss", classifier.to(on)).to(on)
    model = nn.DataParallel(model) if parallel else model
    with watched(model, where) as run:
        loss = loss_of(model, x.to(on), targets.to(on))
    loss = tensor_from(loss, "The loss")
    if parallel and not run.lanes:
        why = "Calling what is inside the wrapper runs the whole batch on one GPU."
        raise Wrong("bypassed", f"{where}, `parallel_loss` never called `model`.", why)
    if run.replicated and (sent := sum(lane.numbers_out for lane in run.lanes)) >= logits.numel():
        raise Wrong(
            "gathers_logits",
            f"{where}, the replicas sent back {sent} numbers for {rows} rows.",
            "Gathering the logits can give the right loss, but it fills the first GPU, which is "
            "what `WithLoss` is there to avoid. What is the least that a replica must report?",
            picture(run),
        )
    if loss.dim():
        why = "Gather gives one entry for each replica. They have still to become one number."
        saw = f"{where}, the loss has shape {tuple(loss.shape)}, and should have shape ()."
        raise Wrong("not_scalar", saw, why, picture(run))
    if not is_close(loss, expected):
        raise _wrong_value(where, loss.item(), expected.item(), logits.detach(), targets, run)
    backward(loss, torch.tensor(1.0), where)
    same_gradients(classifier, dict(reference.named_parameters()), where)


def _wrong_value(
    where: str, found: float, wanted: float, logits: Tensor, targets: Tensor, run: Run
) -> Wrong | NotAttempted:
    """Try the usual mistakes on the slices that the replicas really had."""
    sizes = [lane.given[0] for lane in run.lanes if lane.given]
    sizes = sizes if sum(sizes) == len(targets) else [len(targets)]
    slices = list(zip(logits.split(sizes), targets.split(sizes), strict=True))
    means = torch.stack([cross_entropy(*pair) for pair in slices])
    labelled = [int((part != NO_LABEL).sum()) for _, part in slices]
    saw = f"{where}, the loss is {found:.4f}, and the whole batch on one device gives {wanted:.4f}."
    shares = f"The batch was split {' + '.join(map(str, sizes))}." if len(sizes) > 1 else ""
    if labelled != sizes:
        shares += f" The rows with labels come to {' + '.join(map(str, labelled))}."

    if found != found:
        why = f"{shares} A mean over no rows is 0 / 0, and NaN times 0 is still NaN."
        return Wrong("nan", saw, why, picture(run))
    if is_close(found, means.mean()):
        why = "Each replica's mean has had the same weight, whatever the number of rows behind it."
        if sizes == labelled == [3, 2]:
            return NotAttempted(saw, f"{shares} {why}", picture(run))
        return Wrong("mean_of_means", saw, f"{shares} {why}", picture(run))
    by_rows = "Rows with no label have been counted too. Which rows does one device average over?"
    above_zero = cross_entropy(logits, targets, reduction="none").count_nonzero()
    for diagnosis, value, why in (
        ("not_divided", wanted * sum(labelled), "Your loss is the total over all the rows."),
        ("sum_of_means", means.sum(), "Your loss is the replicas' means added up."),
        (
            "mean_of_sums",
            wanted * sum(labelled) / len(sizes),
            "Your loss is the average of the replicas' totals.",
        ),
        ("counts_unlabelled", wanted * sum(labelled) / len(targets), by_rows),
        ("counts_unlabelled", means @ torch.tensor(sizes).float() / len(targets), by_rows),
        (
            "skips_perfect_rows",
            wanted * sum(labelled) / above_zero,
            "A row with a label can have a loss of exactly 0, and it still counts. What else "
            "tells you which rows have labels?",
        ),
    ):
        if is_close(found, value):
            return Wrong(diagnosis, saw, f"{shares} {why}", picture(run))
    return Wrong("value", saw, f"{shares} Does every labelled row weigh the same?", picture(run))


@exercise.core("Five rows on two GPUs give one device's loss and gradients")
def uneven(kind: Kind, loss_of: Loss) -> None:
    with gpus(2, quiet=True):
        compare(kind, loss_of, "With 5 rows on two GPUs", 5)


@exercise.visible("Rows with no label do not count")
def unlabelled(kind: Kind, loss_of: Loss) -> None:
    with gpus(2, quiet=True):
        compare(kind, loss_of, "With 7 rows on two GPUs", 7, unlabelled=[4, 5])


@exercise.visible("It works without DataParallel too")
def bare(kind: Kind, loss_of: Loss) -> None:
    compare(kind, loss_of, "Without DataParallel", 5, parallel=False, on=device())
