"""Promises about what a training step does."""

import torch
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

from support.training_run import Batch, Run, Weights, blamed, number
from torchclinic.checks import Wrong, is_close, listed

STEPS = 3  # an optimizer's memory shows from the second


def starts(run: Run) -> None:
    if run.again(scrambled=False).snapshot()[f"{run.case.names['head']}.weight"].any():
        raise Wrong("start", "It is not zero before the first step.")


def trains(run: Run) -> None:
    """A twin takes the steps by the book, with the program's own model and loss."""
    twin, before = run.again(), run.snapshot()
    batches = [run.batch() for _ in range(STEPS)]
    losses = [run.step(batch) for batch in batches]
    _require_moved(before, run.snapshot(), f"In {STEPS} steps")
    optimizer = twin.oracle.optimizer(list(dict.fromkeys(twin.weights().values())))
    for step, (batch, found) in enumerate(zip(batches, losses, strict=True), 1):
        loss = _training_loss(twin, batch)
        if not is_close(found, wanted := number(loss, "The loss"), rtol=1e-3):
            raise Wrong("step", f"Step {step} returned {found:.4f}, and not {wanted:.4f}.")
        with blamed("a backward pass"):
            optimizer.zero_grad()
            loss.backward()
        optimizer.step()
    after, by_the_book = _flat(run.snapshot()), _flat(twin.snapshot())
    if not (after - by_the_book).norm() <= 1e-3 * (by_the_book - _flat(before)).norm():
        raise Wrong("step", f"After {STEPS} steps, the weights are not where that would put them.")


def new_head(run: Run) -> None:
    run.step(run.batch())
    before = run.snapshot()
    run.call("replace_head", may_replace=True)
    changed = differing(before, run.snapshot())
    head = f"{run.case.names['head']}."
    if others := [path for path in changed if not path.startswith(head)]:
        raise Wrong("changed", f"It changed {listed(others)}.")
    if old := [path for path in before if path.startswith(head) and path not in changed]:
        raise Wrong("same_head", f"It left {listed(old)} as before.")
    require_learning(run, "Afterwards, in two steps")


def require_learning(run: Run, when: str) -> None:
    before, stepped = run.snapshot(), []
    with register_optimizer_step_pre_hook(lambda optimizer, *_: stepped.append(optimizer)):
        for _ in range(2):
            run.step(run.batch())
    _require_moved(before, run.snapshot(), when)
    promised = _settings(run.oracle.optimizer([torch.zeros(1)]))
    if any(_settings(optimizer) != promised for optimizer in stepped):
        raise Wrong("optimizer", f"{when}, the optimizer or its settings were not those promised.")


def _settings(optimizer: Optimizer) -> set[tuple[object, ...]]:
    return {(type(optimizer), g["lr"], g.get("momentum")) for g in optimizer.param_groups}


def differing(one: Weights, other: Weights) -> list[str]:
    return [path for path in one if not is_close(one[path], other[path], rtol=0, atol=1e-6)]


def _require_moved(before: Weights, after: Weights, when: str) -> None:
    # A softmax can leave a bias without any gradient, so biases prove nothing here.
    paths = [path for path in before if not path.endswith(".bias")]
    if still := [path for path in paths if torch.equal(before[path], after[path])]:
        what = "no weight moved" if still == paths else f"{listed(still)} did not move"
        raise Wrong("still", f"{when}, {what}.")


def _training_loss(run: Run, batch: Batch) -> torch.Tensor:
    loss = run.helper("loss_of", run.output(batch[0]), batch[1])
    if "penalty" not in run.case.promises:
        return loss
    with blamed("adding the penalty to the loss"):
        return loss + run.oracle.decay * run.helper("penalty", run.model)


def _flat(weights: Weights) -> torch.Tensor:
    return torch.cat([weight.flatten() for weight in weights.values()])
