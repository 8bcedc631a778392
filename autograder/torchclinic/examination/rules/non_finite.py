"""The rule for `non-finite`."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.data_scale import DataScale
from torchclinic.examination.observe.events import Backward, Call, Crash, OptimizerInfo
from torchclinic.examination.observe.first_ranges import FirstRanges
from torchclinic.examination.observe.graph import Stamp, operation, sources, stamp_on
from torchclinic.examination.observe.non_finite_advice import FOR_OPERATION, advice_for
from torchclinic.examination.observe.non_finite_graph import FailedNode, find_failed_node
from torchclinic.examination.observe.non_finite_origins import (
    NonFiniteOrigins,
    Origin,
    holds_nan,
    is_finite,
)
from torchclinic.examination.observe.progress import Progress
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.tensors import is_dense

STEPS_BETWEEN_CHECKS = 16  # of a loss on a GPU, outside a close look
MOST_SKIPPED_STEPS = 16
DIVERGED = 1000  # A loss that has grown this many times explains any overflow that follows.
_STEEP_CALLS = ("sqrt", "rsqrt", "std", "acos", "asin", "arccos", "arcsin", "atanh")


@dataclass
class _Suspect:
    """A backward pass that was not finite. It does no harm if its step is skipped."""

    symptom: str
    origin: Origin
    is_in_gradient: bool = False
    is_traced: bool = True  # False for an overflow in half precision, which a scaler expects
    is_late: bool = False  # whether it came between close looks, so that its line is not known
    node: FailedNode | None = None


class NonFinite(Rule):
    """A NaN or an infinity reaches the loss, a gradient or the weights.

    The loss prints as `nan` or `inf`, and after one step so does everything else. The report names
    the call that made the first such value. Steps that a gradient scaler skips now and then are not
    reported. A NaN that shows only in validation is a doubt.
    """

    kind = "non-finite"
    family = Family.LEARNING
    lesson = "09"
    needs = ("inputs",)
    between_looks = True
    call_names = frozenset({"item", "float"})

    def start(self) -> None:
        self.tracer, self.scale = self.use(NonFiniteOrigins), self.use(DataScale)
        self.progress, self.first_ranges = self.use(Progress), self.use(FirstRanges)
        self.suspect: _Suspect | None = None  # from the latest backward pass
        self.awaiting_line: _Suspect | None = None
        self.reported: Finding | None = None
        self.latest: OptimizerInfo | None = None
        self.skipped_steps = 0

    def reset_look(self) -> None:
        self.gradient_origin: Origin | None = None
        self.hooks: list[Any] = []

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        # Gradients that are always NaN cannot be told from gradients that never arrive.
        return own.level == "bug" and other.kind == "no-gradient"

    def torch_called(self, call: Call) -> None:
        """Notice a NaN that an evaluation reads as a number."""
        if self.reported or self.awaiting_line or torch.is_grad_enabled() or not call.given:
            return
        origin = self.tracer.origins.get(call.given[0])
        if origin and origin.is_nan and not call.given[0].ndim:
            finding = self._finding("A result of the evaluation is NaN.", origin, is_bug=False)
            self.report(replace(finding, still_holds=lambda: self.reported is None))

    def before_backward(self, backward: Backward) -> None:
        if self.reported:
            return
        if self.awaiting_line:
            self._conclude(self._with_line(self.awaiting_line, backward))
            return
        if self.suspect and self.suspect.is_traced:
            self.skipped_steps += 1
            # Either every step is being skipped, or the loop updates its weights by hand.
            if self.skipped_steps == MOST_SKIPPED_STEPS:
                self._conclude(self.suspect)
                return
        else:
            self.skipped_steps = 0
        earlier, self.suspect, self.gradient_origin = self.suspect, None, None
        for loss in backward.losses:
            if (earlier or self._is_due(loss)) and not is_finite(loss):
                is_first = earlier is None or not earlier.is_traced
                self.suspect = self._suspect_loss(loss, backward) if is_first else earlier
        if not self.suspect and backward.nodes:
            self.hooks = [
                node.register_hook(partial(self._gradient_made, stamp))
                for node, stamp in backward.nodes.items()
                if operation(node) != "AccumulateGrad" and stamp and stamp.name in FOR_OPERATION
            ]

    def _is_due(self, loss: Tensor) -> bool:
        """Reading a loss costs next to nothing on the CPU, but makes a GPU wait."""
        observer = self.observer
        return observer.closely or loss.is_cpu or observer.backwards % STEPS_BETWEEN_CHECKS == 0

    def _suspect_loss(self, loss: Tensor, backward: Backward) -> _Suspect:
        symptom = f"The loss is {'NaN' if holds_nan(loss) else 'infinite'}"
        symptom += f" at step {backward.step + 1:,}." if "loop" in self.observer.given else "."
        unknown = Origin("", backward.place, "operation")
        if power := _final_exp(loss):
            description = "The loss is the result of this `exp`."
            return _Suspect(symptom, Origin(description, power.place, "exponential"))
        if self.observer.closely:
            return _Suspect(symptom, self.tracer.origins.get(loss, unknown))
        node = find_failed_node(loss)
        origin = replace(node.origin, place=backward.place) if node else unknown
        return _Suspect(symptom, origin, is_late=True, node=node)

    def _with_line(self, suspect: _Suspect, backward: Backward) -> _Suspect:
        """Find the line of a late NaN in the graph of the next step, which has stamps."""
        if suspect.node is None:
            return suspect
        if suspect.origin.cause != "weight":
            origin = suspect.node.placed_by(backward.nodes)
            return replace(suspect, origin=origin) if origin.place else suspect
        # The weights were spoiled before this loss was, so a gradient is the likely cause.
        spoiled = self.tracer.origins.get(backward.losses[0])
        description = spoiled.description.replace(" here.", ".") if spoiled else ""
        origin = Origin(description, suspect.origin.place, "operation")
        if steep := next(
            (s for s in backward.nodes.values() if s and s.name in _STEEP_CALLS), None
        ):
            description += f" The gradient of this `{steep.name}` may have caused that."
            origin = Origin(description, steep.place, "operation", steep.name)
        return replace(suspect, origin=origin)

    def _gradient_made(self, stamp: Stamp, made: Any, given: Any) -> None:
        is_first = not all(map(is_finite, made)) and all(map(is_finite, given))
        if is_first and self.gradient_origin is None:
            description = f"The first such value came from the gradient of `{stamp.name}`."
            self.gradient_origin = Origin(description, stamp.place, "operation", stamp.name)

    def after_backward(self, backward: Backward) -> None:
        while self.hooks:
            self.hooks.pop().remove()
        if self.reported or not self.observer.closely:
            return
        if not self.suspect and not all(is_finite(leaf.grad) for leaf in backward.leaves):
            hidden = next((o for o in self.tracer.origins.values() if not o.may_be_a_mask), None)
            hidden = self.tracer.entered_graph or hidden
            self.suspect = _Suspect(
                "The loss is finite, but its gradient is not.",
                self.gradient_origin or hidden or Origin("", backward.place, "operation"),
                is_in_gradient=True,
                is_traced=self.gradient_origin is not None,
            )
        if self.suspect and "loop" not in self.observer.given:
            # Without the user's loss, our stand-in may reach a value that theirs would leave out.
            is_bug = "loss" in self.observer.given or not self.gradient_origin
            self._conclude(self.suspect, is_bug=is_bug)

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        suspect, self.suspect, self.latest = self.suspect, None, info
        if suspect and suspect.is_late:
            self.awaiting_line = suspect
            self.observer.begin_look()
        # Some loops mend a gradient before they step.
        elif suspect and (not suspect.is_in_gradient or any(map(holds_nan, info.tensors))):
            self._conclude(suspect)

    def look_ended(self, program_ended: bool) -> None:
        info = self.latest
        if self.reported:
            return
        if suspect := self.awaiting_line:
            self._conclude(suspect)
        # Only NaN counts here, since a weight of minus infinity may forbid something on purpose.
        elif info and any(map(holds_nan, info.tensors)):
            origin = Origin("", info.stepped_at, "operation")
            symptom = f"The weights hold NaN after step {info.steps:,}."
            self._conclude(self.suspect or _Suspect(symptom, origin))
        elif self.suspect and not info:
            self._conclude(self.suspect, is_bug=program_ended and self.suspect.is_traced)

    def crashed(self, crash: Crash) -> None:
        checked = crash.call.given if crash.call else []
        if isinstance(crash.error, ValueError):  # A distribution checks its own arguments.
            checked = [v for v in crash.inside.get("__init__", {}).values() if type(v) is Tensor]
        elif "binary_cross_entropy" in crash.inside:
            checked = [crash.inside["binary_cross_entropy"]["input"]]
        try:
            tensor = next((t for t in checked if is_dense(t) and holds_nan(t)), None)
        except RuntimeError:  # After a failed assertion, CUDA refuses to read any tensor.
            return
        if tensor is None:
            return
        if self.reported:
            self.report(self.reported)  # It is now also the cause of the error.
        elif self.awaiting_line:
            self._conclude(self.awaiting_line)
        else:
            origin = self.tracer.origins.get(tensor, Origin("", crash.place, "operation"))
            self._conclude(_Suspect("The call that failed was given NaN.", origin))

    def _conclude(self, suspect: _Suspect, *, is_bug: bool = True) -> None:
        origin = suspect.origin
        rate_place = self.latest.place if self.latest else origin.place
        if suspect.is_late and origin.cause == "weight":  # The weights were sound earlier on.
            origin = Origin("The weights already held NaN.", origin.place, "operation")
        elif suspect.is_late and origin.cause == "overflow":
            origin = replace(origin, place=rate_place)
        for losses in (history.finite for history in self.progress.losses.values()):
            has_grown = losses and abs(losses[-1]) > DIVERGED * max(abs(losses[0]), 1)
            if has_grown and origin.cause != "exponential":
                description = f"The loss had grown from {losses[0]:.3g} to {losses[-1]:.3g}."
                origin = Origin(description, rate_place, "overflow")
        finding = self._finding(suspect.symptom, origin, is_bug=is_bug)
        if suspect.is_in_gradient and origin.cause == "operation" and origin.operation:
            masking = "Masking the result afterwards does not help, since 0 times infinity is NaN."
            finding = replace(finding, why=f"{finding.why} {masking}")
        self.report(finding)
        self.reported = finding if is_bug else None
        self.suspect = self.awaiting_line = None

    def _finding(self, symptom: str, origin: Origin, *, is_bug: bool) -> Finding:
        why, fix = advice_for(origin)
        saw = f"{symptom} {origin.description}".strip()
        if origin.cause == "overflow" and self.scale.large_input:
            saw += f" {self.scale.large_input}"
            fix = (
                "Standardise the inputs, as in `(x - x.mean(0)) / x.std(0)`. If the loss still "
                "grows, lower the learning rate."
            )
        history = self.progress.evidence(symptom.rstrip("."))
        if history and sum(map(math.isfinite, history.losses.values())) < 3:
            history = None
        evidence = self.first_ranges.of_non_finite(origin) or history
        return self.finding(is_bug, "", origin.place, saw=saw, why=why, fix=fix, evidence=evidence)


def _final_exp(loss: Tensor) -> Stamp | None:
    """Return the stamp of the `exp` that an infinite loss is the mean or a multiple of."""
    node = loss.grad_fn
    while operation(node) in ("Mean", "Sum", "Mul", "Div") and len(sources(node)) == 1:
        node = sources(node)[0]
    return stamp_on(node) if operation(node) == "Exp" and not holds_nan(loss) else None
