"""The rule for `no-gradient`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Forward, Model
from torchclinic.examination.observe.survey import Survey, parts_of, trainable, unchanged
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place

_FREEZE = "If the layer is not meant to learn, say so with `requires_grad_(False)`."
_LEAVES_THE_GRAPH = ("tensor", "item", "numpy", "tolist", "float", "detach", "data")
# The reasons for a missing gradient, other than an operation that cuts the graph.
_ZERO, _IGNORED, _IDLE = "is zero", "is ignored", "is idle"


class NoGradient(Rule):
    """No gradient reaches a weight.

    The loss stays flat, or a part of the model never learns. If no weight at all is reached,
    `backward()` may raise "element 0 of tensors does not require grad". It is a doubt when the
    rest of the model does learn, because you may have meant to leave a part out. A part that
    runs under `no_grad()` and is updated by hand, as a moving average is, is not reported.
    """

    kind = "no-gradient"
    family = Family.AUTOGRAD
    lesson = "03"
    needs = ("inputs",)

    def reset_look(self) -> None:
        self._models_seen: set[int] = set()
        self._is_unchanged: dict[int, Callable[[], bool]] = {}  # by the id of a weight

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if "loop" in self.observer.given and id(model.module) not in self._models_seen:
            self._models_seen.add(id(model.module))
            self._is_unchanged |= {id(w): unchanged(w) for w in trainable(model.module)}

    def surveyed(self, survey: Survey) -> None:
        is_loop = "loop" in self.observer.given
        if is_loop and not survey.is_training:
            return  # The gradients were taken for some other purpose than training.
        findings = list(self._unreached(survey))
        if not findings and survey.has_no_graph and survey.is_training:
            saw = "The loss has no graph for `backward()` to follow."
            findings = [self._nothing_to_follow(saw, survey.no_graph_at)]
        elif not findings and is_loop and not survey.with_gradient:
            first = survey.infos[0]
            saw = f"No weight had a gradient at any step of {first.label}."
            findings = [self._nothing_to_follow(saw, first.stepped_at)]
        for finding in findings:
            self.report(replace(finding, explains_error=survey.has_no_graph))

    def _unreached(self, survey: Survey) -> Iterator[Finding]:
        # An optimizer that has not stepped while others have is waiting for its turn.
        stepped = [info for info in survey.infos if info.steps]
        due = [info for info in stepped if info not in survey.resting] or stepped or survey.infos
        held = {id(tensor) for info in due for tensor in info.tensors}
        for model in survey.models if survey.ran_backward else ():
            weights = [w for w in trainable(model.module) if not due or id(w) in held]
            unfed = [weight for weight in weights if id(weight) not in survey.with_gradient]
            is_whole = survey.is_training and len(unfed) == len(weights)
            for (reason, place), group in _by_reason(survey, model, unfed).items():
                is_moving_average = reason == "no_grad" and self._has_changed(group[0])
                if is_whole or not is_moving_average:
                    yield self._finding(survey, model, group, reason, place, is_whole)

    def _has_changed(self, weight: Tensor) -> bool:
        """Whether the weight has changed since its model first ran in this look."""
        is_unchanged = self._is_unchanged.get(id(weight))
        return is_unchanged is not None and not is_unchanged()

    def _finding(
        self,
        survey: Survey,
        model: Model,
        weights: list[Tensor],
        reason: str,
        place: Place | None,
        is_whole: bool,
    ) -> Finding:
        parts, made_at = parts_of(model, {id(weight) for weight in weights})
        is_bug = is_whole or (survey.is_training and reason == "tensor")
        if reason in (_ZERO, _IGNORED, _IDLE):
            is_bug = reason != _ZERO and is_whole and not survey.with_gradient
        saw, why, fix = _explanation(parts, reason)
        holds = None if id(weights[0]) in survey.reached else unchanged(weights[0])
        place = place or made_at
        return self.finding(is_bug, parts, place, saw=saw, why=why, fix=fix, still_holds=holds)

    def _nothing_to_follow(self, saw: str, place: Place | None) -> Finding:
        return self.finding(
            True,
            "",
            place,
            saw=saw,
            why="A step follows the gradients that `backward()` leaves in the weights.",
            fix="Compute the loss from the model's output, outside `no_grad()` and with some "
            "weights unfrozen. Then call `loss.backward()` before `step()`.",
        )


def _by_reason(
    survey: Survey, model: Model, weights: list[Tensor]
) -> dict[tuple[str, Place | None], list[Tensor]]:
    """Group the weights by why they have no gradient, and by the line that is to blame."""
    ran = {
        id(weight)
        for layer in model.module.modules()
        if id(layer) in survey.calls and next(layer.children(), None) is None
        for weight in layer.parameters(recurse=False)
    }
    groups = defaultdict[tuple[str, Place | None], list[Tensor]](list)
    for weight in weights:
        if cut := survey.cuts.get(id(weight)):
            groups[cut.name, cut.place].append(weight)
        elif id(weight) in survey.reached:
            groups[_ZERO, None].append(weight)
        else:
            groups[_IGNORED if id(weight) in ran else _IDLE, None].append(weight)
    return groups


def _explanation(parts: str, reason: str) -> tuple[str, str, str]:
    """Return what we saw, why it matters, and the repair."""
    if reason == _ZERO:
        return (
            f"The gradient of `{parts}` was exactly zero each time that we looked.",
            "Something between these weights and the loss may have no slope: a ReLU that is always "
            "off, a saturated or clamped value, or weights that all start at zero. Or the loss may "
            "not use their outputs on these batches, as when no box matches a detector's anchors.",
            "If the loss should use those outputs, check how the layers are initialised, and the "
            "range of what enters each activation.",
        )
    if reason in (_IGNORED, _IDLE):
        ignored = "it runs, but the loss does not depend on its output"
        return (
            f"No gradient reaches `{parts}`: "
            f"{ignored if reason == _IGNORED else 'it takes no part in the loss'}.",
            "A weight gets a gradient only if the loss was computed from it.",
            f"See that `forward` calls the layer, and passes its result on. {_FREEZE}",
        )
    saw = f"No gradient reaches `{parts}`: its path to the loss is cut here, by `{reason}`."
    if reason in _LEAVES_THE_GRAPH:
        return (
            saw,
            f"`{reason}` keeps the numbers and drops the graph that `backward()` follows.",
            f"Remove `{reason}`, and keep working on the tensor itself. To join tensors, use "
            f"`torch.stack` or `torch.cat`. {_FREEZE}",
        )
    if reason == "no_grad":
        return (
            saw,
            "While gradients are switched off, torch records nothing for `backward()` to follow.",
            f"Move this call out of `no_grad()`. {_FREEZE}",
        )
    return (
        saw,
        f"The result of `{reason}` is flat here: a small change to its input changes nothing.",
        "Give the loss the scores themselves, and make hard choices only when you predict. For a "
        "single score use a sigmoid, not a softmax.",
    )
