"""The rule for `duplicate-in-optimizer`."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import torch
from torch.optim import Optimizer

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Crash
from torchclinic.examination.observe.survey import Survey, parts_of
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.tensors import tensors_in
from torchclinic.words import count


class DuplicateInOptimizer(Rule):
    """A weight is stepped twice on the same gradient.

    The weight is listed twice in one optimizer, or is held by two. It moves about twice as far as
    the learning rate says, and torch at most warns. Without a loop to watch, two optimizers that
    share a weight are only a doubt, because each may have a loss of its own. So is a second
    optimizer of your own making, which may only average or shrink the weights.
    """

    kind = "duplicate-in-optimizer"
    family = Family.OPTIMIZERS
    lesson = "01"
    needs = ("optimizer",)

    def surveyed(self, survey: Survey) -> None:
        for finding in _find_duplicates(survey):
            self.report(finding)

    def crashed(self, crash: Crash) -> None:
        adding = crash.inside.get("add_param_group", {})
        optimizer, group = adding.get("self"), adding.get("param_group")
        if not isinstance(optimizer, Optimizer) or not isinstance(group, dict):
            return
        held = {id(weight) for other in optimizer.param_groups for weight in other["params"]}
        if not held.isdisjoint(map(id, tensors_in(group.get("params")))):
            self.report(
                self.finding(
                    True,
                    "",
                    crash.place,
                    saw="Some weights are in two of the optimizer's groups, which is an error.",
                    why="A module's `parameters()` includes those of all its parts.",
                    fix="Leave the first group's weights out of the second, by their `id`s.",
                )
            )


def _find_duplicates(survey: Survey) -> Iterator[Finding]:
    # Without a loop we cannot see which optimizers step on the same gradient, so any two might.
    overlaps = survey.overlaps
    pairs = combinations(survey.infos, 2) if overlaps is None else overlaps
    for first, second in [*((info, info) for info in survey.infos), *pairs]:
        tensors = first.tensors if first is second else [*{*first.tensors}, *{*second.tensors}]
        listings = Counter(id(tensor) for tensor in tensors if tensor.requires_grad)
        twice = {key for key, times in listings.items() if times > 1}
        if not twice:
            continue
        parts = ", ".join(filter(None, (parts_of(model, twice)[0] for model in survey.models)))
        what = f"`{parts}`" if parts else count(len(twice), "tensor")
        use_gradients = all(hasattr(torch.optim, info.kind) for info in (first, second))
        yield DuplicateInOptimizer.finding(
            first is second or (overlaps is not None and use_gradients),
            parts,
            second.place,
            saw=f"In {first.label}, {what} is listed twice."
            if first is second
            else f"Both {first.label} and {second.label} step {what}.",
            why="Each listing is a step of its own on the same gradient, so these weights move "
            "about twice as far as the learning rate says. The usual cause is a layer that two "
            "parts of the model share.",
            fix="List each weight once: take `parameters()` from one module that holds all the "
            "parts, or give the shared part to one optimizer alone.",
            evidence=survey.links,
        )
