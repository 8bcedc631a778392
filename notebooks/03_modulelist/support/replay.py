"""Judge a random training loop without judging its luck.

We note the arms that the loop pulled and the rewards that it got. Given those, each update has
exactly one right gradient, which a formula gives. Whatever the draws were, a right loop matches it.
The statement puts the bandit on the CPU, so it stays there on every runner.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from support.policy_loss import not_layers
from torchclinic import views
from torchclinic.checks import NotAttempted, Wrong, diagnose, is_close

Loop = Callable[..., object]
Pull = tuple[int, float]
Reward = Callable[[int, int], float]  # of the arm, and of how many pulls came before


@dataclass(frozen=True)
class Update:
    policy: nn.Module  # as it was before the step
    pulls: list[Pull]
    gradient: Tensor | None

    @property
    def probs(self) -> Tensor:
        return self.policy().detach().softmax(0)

    def gradient_for(self, pulls: list[Pull]) -> Tensor:
        """In the logits, each pull contributes reward * (probs - one_hot(arm))."""
        probs = self.probs
        slope = torch.zeros_like(probs)
        for arm, reward in pulls:
            slope += reward * probs
            slope[arm] -= reward
        parts = torch.autograd.grad(self.policy(), list(self.policy.parameters()), slope)
        return torch.cat([part.flatten() for part in parts])


class Recording:
    def __init__(self, policy: nn.Module, optimizer: Optimizer, reward: Reward) -> None:
        self.policy, self.reward = policy, reward
        self.updates: list[Update] = []
        self.pulls: list[Pull] = []
        self.gradient_arrived = False
        # Copied now, since a loop may hang its losses on the policy, and those cannot be copied.
        self._blank = copy.deepcopy(policy)
        self._parameters = list(policy.parameters())
        optimizer.register_step_pre_hook(self._before_step)
        optimizer.register_step_post_hook(self._after_step)
        for parameter in self._parameters:
            parameter.register_hook(lambda _: setattr(self, "gradient_arrived", True))

    def pull(self, arm: int) -> float:
        reward = self.reward(int(arm), len(self.pulls))
        self.pulls.append((int(arm), reward))
        return reward

    def figure(self) -> Any:
        probs = [update.probs for update in self.updates] + [self.policy().detach().softmax(0)]
        series = {f"arm {arm}": row.tolist() for arm, row in enumerate(torch.stack(probs).T)}
        title = "Your policy, update by update"
        return views.curves(series, title=title, xlabel="update", ylabel="probability")

    def _before_step(self, *_: object) -> None:
        self._before = copy.deepcopy(self._blank)
        for kept, live in zip(self._before.parameters(), self._parameters, strict=True):
            kept.detach().copy_(live.detach())

    def _after_step(self, *_: object) -> None:
        grads = [parameter.grad for parameter in self._parameters]
        flat = [grad.detach().flatten() for grad in grads if grad is not None]
        gradient = torch.cat(flat) if len(flat) == len(grads) else None
        used = sum(len(update.pulls) for update in self.updates)
        self.updates.append(Update(self._before, self.pulls[used:], gradient))


def replay(
    loop: Loop,
    policy: nn.Module,
    optimizer: Optimizer,
    reward: Reward,
    updates: int,
    batch_size: int,
) -> Recording:
    """Run the loop, and require that each step had the gradient of its own batch."""
    no_graph = Wrong(
        "graph_cut",
        "`backward()` was called on a tensor with no history.",
        "The error is honest, and `requires_grad=True` only silenced it. Where do the losses "
        "turn into bare numbers?",
    )
    old_graph = Wrong(
        "old_graph",
        "The gradient now reaches the policy, but a later `backward()` ran into a graph that an "
        "earlier one had used up.",
        "Something made for the first update is still in use in the second. Print "
        "`len(losses)` at each update, and see where the distribution is made.",
    )
    kept_graph = Wrong(
        "kept_graph",
        "`backward()` ran into a graph whose tensors have changed since it was recorded.",
        "`retain_graph=True` keeps an old graph alive, but `step()` has changed the weights in "
        "it. Why does this update's loss lead into an old graph at all?",
    )
    run = Recording(policy, optimizer, reward)
    with (
        diagnose(not_layers(), TypeError, match="is not a Module subclass"),
        diagnose(no_graph, RuntimeError, match="does not require grad"),
        diagnose(old_graph, RuntimeError, match="through the graph a second time"),
        diagnose(kept_graph, RuntimeError, match="modified by an inplace operation"),
    ):
        loop(policy, optimizer, run.pull, updates, batch_size)
    _require_counts(run, updates, batch_size)
    for index, update in enumerate(run.updates):
        if update.gradient is None:
            raise _why_no_gradient(run, index)
        if not _matches(update.gradient, update.gradient_for(update.pulls)):
            raise _why_other_gradient(run, index, update.gradient)
    return run


def _require_counts(run: Recording, updates: int, batch_size: int) -> None:
    if len(run.updates) != updates:
        raise Wrong(
            "step_count",
            f"Asked for {updates} updates, your loop stepped the optimizer that it was given "
            f"{len(run.updates)} times.",
            "One update is a whole batch of pulls, and then one step.",
        )
    batches = [len(update.pulls) for update in run.updates]
    if set(batches) != {batch_size} or len(run.pulls) != updates * batch_size:
        raise Wrong(
            "pull_count",
            f"Asked for {updates} batches of {batch_size}, your loop called `pull` "
            f"{len(run.pulls)} times, {batches[0]} of them before the first step.",
            "Each update needs a fresh batch, with one call of `pull` for each arm drawn.",
        )


def _matches(found: Tensor, expected: Tensor) -> bool:
    return is_close(found, expected, rtol=1e-3, atol=1e-3)


def _why_no_gradient(run: Recording, index: int) -> Wrong | NotAttempted:
    saw = f"At step {index + 1} the policy's `.grad` was `None`, so the step changed nothing."
    if run.gradient_arrived:
        why = "A gradient does reach the policy, but it is not there when `step()` needs it. In "
        return Wrong("step_order", saw, f"{why}what order do you clear, compute and use it?")
    why = "No backward pass ever reached the policy. Each loss in the list has a history that "
    why += "leads there. Does that history survive when the losses are combined?"
    return NotAttempted(saw, why, run.figure)


def _why_other_gradient(run: Recording, index: int, found: Tensor) -> Wrong:
    update = run.updates[index]
    pulls = update.pulls
    expected = update.gradient_for(pulls)
    earlier = [step.gradient for step in run.updates[:index] if step.gradient is not None]
    average = sum(reward for _, reward in pulls) / len(pulls)
    saw = f"At step {index + 1} the policy's gradient was {_show(found)}. For the arms and "
    saw += f"rewards of that batch, it should be {_show(expected)}."
    for diagnosis, mistaken, why in [
        (
            "old_gradients",
            expected + sum(earlier[-1:]),
            "Yours is that plus the previous step's gradient. `backward()` adds to whatever is "
            "in `.grad`. What is left over from the last update?",
        ),
        ("sign", -expected, "Yours points the other way, so rewarded arms become less likely."),
        ("mean_not_sum", expected / len(pulls), "Yours belongs to the mean loss, not the sum."),
        (
            "last_pull_only",
            update.gradient_for(pulls[-1:]),
            "Yours comes from the batch's last pull alone. What happens to the other losses?",
        ),
        (
            "baseline",
            update.gradient_for([(arm, reward - average) for arm, reward in pulls]),
            "You subtract the mean reward. That often helps, but here the rewards are to be "
            "used as they come.",
        ),
    ]:
        if _matches(found, mistaken):
            return Wrong(diagnosis, saw, why)
    why = "Does the loss hold this batch's pulls and no others, each with the log-probability "
    return Wrong("wrong_gradient", saw, f"{why}of the arm that earned the reward?")


def _show(gradient: Tensor) -> str:
    shown = [f"{value:.3f}" for value in gradient[:5].tolist()] + ["..."] * (len(gradient) > 5)
    return f"`[{', '.join(shown)}]`"
