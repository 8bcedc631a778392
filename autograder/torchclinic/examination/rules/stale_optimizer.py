"""The rule for `stale-optimizer`."""

from collections import Counter

import torch
from torch import Tensor
from torch.optim import Optimizer

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Crash, Model
from torchclinic.examination.observe.survey import Survey, models_in_hand, parts_of
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.tensors import shape_of
from torchclinic.words import count


class StaleOptimizer(Rule):
    """The optimizer holds weights that the model no longer uses, or state that does not fit.

    A model or a layer was replaced after the optimizer was made. There is no error, but the new
    weights never change, so the loss stays flat. If the model was moved or cast after the optimizer
    made its state, `step()` usually raises an error. It is only a doubt when the optimizer may hold
    full-precision copies on purpose, or when its tensors do not resemble the model's.
    """

    kind = "stale-optimizer"
    family = Family.OPTIMIZERS
    lesson = "01"
    needs = ("optimizer",)

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        if other.kind == "no-gradient":
            return not other.subject
        return other.kind == "missing-from-optimizer" and other.subject == own.subject

    def surveyed(self, survey: Survey) -> None:
        for model in survey.models:
            orphans = survey.orphans(model)
            if orphans and (finding := _find_replaced_weights(survey, model, orphans)):
                self.report(finding)
        if finding := _find_outdated_state(survey):
            self.report(finding)

    def crashed(self, crash: Crash) -> None:
        stepping = crash.inside.get("step", {}).get("self")
        if not isinstance(stepping, Optimizer) or not (models := models_in_hand(crash)):
            return
        if finding := _find_outdated_state(Survey(models, [], [stepping])):
            self.report(finding)


def _find_replaced_weights(survey: Survey, model: Model, orphans: list[Tensor]) -> Finding | None:
    """Look for an optimizer that holds unused tensors in place of the model's `orphans`."""
    own, in_use = set(map(id, model.module.parameters())), survey.owned | survey.reached
    for info in survey.infos:
        unused = [t for t in info.tensors if t.requires_grad and id(t) not in in_use]
        same_shapes = Counter(map(shape_of, unused)) == Counter(map(shape_of, orphans))
        holds_the_rest = not own.isdisjoint(map(id, info.tensors))
        if not unused or not (same_shapes or holds_the_rest or len(unused) == len(info.tensors)):
            continue
        if holds_the_rest:
            is_settled = [t.ndim for t in unused] == [t.ndim for t in orphans]
        else:
            is_settled = survey.ran_backward and survey.is_training
        # In hand-written mixed precision, an optimizer is meant to hold full-precision copies.
        may_be_copies = all(weight.dtype in (torch.float16, torch.bfloat16) for weight in orphans)
        parts, place = parts_of(model, set(map(id, orphans)))
        return StaleOptimizer.finding(
            (same_shapes or is_settled) and not may_be_copies,
            parts,
            info.place or place,
            saw=f"No optimizer steps `{parts}`. Instead {info.label} holds "
            f"{count(len(unused), 'tensor')} that `{model.name}` does not use.",
            why="An optimizer keeps the very tensors that it was given. A model that is made "
            "again, copied or loaded whole has new tensors, and so has a layer that is replaced "
            "or loaded with `assign=True`.",
            fix=f"Make the optimizer from `{model.name}.parameters()` after the last such change.",
            evidence=survey.links,
        )
    return None


def _find_outdated_state(survey: Survey) -> Finding | None:
    links = survey.links
    row = next((row for row in (links.rows if links else ()) if row.clash), None)
    if not row or not row.clash:
        return None
    state, weight = row.clash
    return StaleOptimizer.finding(
        not {"float16", "bfloat16"} & {state, weight},
        row.name,
        survey.infos[0].place if survey.infos else None,
        saw=f"The optimizer's state for `{row.name}` is {state}, but the weight is {weight}.",
        why="Moving, casting or resizing a model does nothing to the state that its optimizer "
        "has already made or loaded.",
        fix="Move the model first. Then make the optimizer, and load its state last, because "
        "`load_state_dict` puts each part of the state beside its weight.",
        evidence=links,
    )
