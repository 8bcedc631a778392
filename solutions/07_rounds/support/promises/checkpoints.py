"""Promises about weights that are put away and brought back."""

import torch
from torch import nn

from support.promises.training import STEPS, differing, require_learning
from support.training_run import Batch, Run, Weights, number
from torchclinic.checks import Wrong, is_close, listed, require_type

MOST_STEPS, MARGIN = 200, 1e-4


def resumes(run: Run) -> None:
    earlier = [run.batch() for _ in range(2 + run.seed)]
    later = [run.batch() for _ in range(STEPS)]
    for batch in earlier:
        run.step(batch)
    run.call("save", "saved.pt")
    unbroken = run.again()
    wanted = [unbroken.step(batch) for batch in earlier + later][len(earlier) :]
    run.step(run.batch())
    for where, resumed in (("in a new process", run.again(other_weights=True)), ("here", run)):
        resumed.call("resume", "saved.pt", may_replace=True)
        for step, (batch, loss) in enumerate(zip(later, wanted, strict=True), 1):
            if not is_close(found := resumed.step(batch), loss, rtol=1e-6, atol=1e-6):
                saw = f"Resumed {where}, step {step} had loss {found:.5f}"
                raise Wrong("parts", f"{saw}; a run that never stopped had {loss:.5f}.")
        if differing(resumed.snapshot(), unbroken.snapshot()):
            saw = f"Resumed {where}, its weights part from those of a run that never stopped."
            raise Wrong("parts", saw)


def best(run: Run) -> None:
    validation = run.batch()
    batches, losses, history = _better_then_worse(run.again(), validation)
    run.call("fit", batches, *validation)
    lowest, found = losses.index(min(losses)), run.snapshot()
    if differing(found, history[lowest]):
        steps = [step for step, weights in enumerate(history, 1) if not differing(found, weights)]
        ended = f"those of step {steps[-1]}" if steps else "weights of no step"
        saw = f"Of {len(batches)} steps, step {lowest + 1} was best, and it ended with {ended}."
        raise Wrong("not_best", saw)
    require_learning(run, "Afterwards, in two steps")


def _better_then_worse(run: Run, data: Batch) -> tuple[list[Batch], list[float], list[Weights]]:
    x, y = data
    batches, history = [], []
    losses: list[float] = []
    for step in range(MOST_STEPS):
        has_learnt = step > 1 + run.seed and min(losses) < losses[0] - MARGIN
        batches.append((x, run.oracle.mislabelled(y)) if has_learnt else data)
        run.step(batches[-1])
        losses.append(number(run.helper("loss_of", run.output(x), y), "The loss"))
        history.append(run.snapshot())
        if has_learnt and losses[-1] > losses[-2] > min(losses) + MARGIN:
            return batches, losses, history
    raise Wrong("still", "Training on the validation data itself hardly changes its loss.")


def imports(run: Run) -> None:
    donor = require_type(run.helper("Net"), nn.Module, run.name("Net"), "a module")
    run.scramble(run.weights(donor))
    torch.save(nn.DataParallel(donor).state_dict(), "cluster.pt")
    run.call("load_pretrained", "cluster.pt")
    wanted = run.snapshot(donor)
    if missed := differing(run.snapshot(), wanted):
        saw = f"Afterwards {len(missed)} of the model's {len(wanted)} tensors are not the donor's"
        raise Wrong("not_loaded", f"{saw}: {listed(missed)}.")
    require_learning(run, "Afterwards, in two steps")
