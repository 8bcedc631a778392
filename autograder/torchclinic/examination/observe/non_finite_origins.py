"""Follow each NaN and infinity back to the call that made it, during a close look."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.listener import Listener
from torchclinic.facts.places import Place
from torchclinic.facts.tensors import describe_shape, has_values, is_dense

HUGE = 1e15  # The square of a number this large is close to overflowing float32.
_WRITING_CALLS = ("setitem", "masked_fill", "fill", "where", "full_like")
_AVERAGING_CALLS = ("mean", "var", "std", "cross_entropy", "nll_loss")

Cause = Literal["operation", "overflow", "empty", "data", "weight", "masked", "exponential"]


@dataclass(frozen=True)
class Origin:
    description: str
    place: Place | None
    cause: Cause
    operation: str = ""
    is_nan: bool = True

    @property
    def may_be_a_mask(self) -> bool:
        """Whether this is an infinity that the program wrote, as it does to mask attention."""
        return not self.is_nan and self.cause in ("data", "weight")


class NonFiniteOrigins(Listener):
    def reset_look(self) -> None:
        self.origins = WeakIdKeyDictionary()  # by the tensor that is not finite
        # The latest call in which NaN from the data met a tensor that needs a gradient.
        self.entered_graph: Origin | None = None

    def torch_called(self, call: Call) -> None:
        # The memory of `torch.empty` may hold anything.
        for result in () if "empty" in call.name else call.results:
            if is_finite(result):
                self.origins.pop(result, None)
            else:
                origin = self.origins[result] = self._origin(call, result)
                is_missing_value = origin.cause == "data" and origin.is_nan and result.requires_grad
                if is_missing_value and not any(
                    t.requires_grad and holds_nan(t) for t in call.given
                ):
                    description = f"`{call.name}` is given data that holds NaN here."
                    self.entered_graph = Origin(description, call.place, "masked")

    def _origin(self, call: Call, result: Tensor) -> Origin:
        is_nan = holds_nan(result)
        known = [self.origins[tensor] for tensor in call.given if tensor in self.origins]
        if earlier := next((origin for origin in known if not origin.may_be_a_mask), None):
            return earlier
        if known and not is_nan:
            return known[0]
        word = "NaN" if is_nan else "infinity"
        # A call such as `to` may return the very tensor that it was given, without writing to it.
        overwritten = result if call.is_in_place or "out" in call.kwargs else None
        others = [t for t in call.given if t is not overwritten and t not in self.origins]
        for tensor in others:
            if holds_nan(tensor) if is_nan else not is_finite(tensor):
                if isinstance(tensor, nn.Parameter):
                    description = f"{_weight_name(call, tensor)} already held {word} here."
                    return Origin(description, call.place, "weight", is_nan=is_nan)
                description = (
                    f"A tensor of shape {describe_shape(tensor)} already held {word} here."
                )
                return Origin(description, call.place, "data", is_nan=is_nan)
        if not call.given or call.name in _WRITING_CALLS:
            description = f"This line puts {word} into a tensor."
            return Origin(description, call.place, "data", is_nan=is_nan)
        if _averages_nothing(call):
            description = f"`{call.name}` was given no values to average."
            return Origin(description, call.place, "empty", call.name)
        numbers = [t.detach() for t in others if t.is_floating_point() and t.element_size() > 1]
        ranges = [(float(n.min()), float(n.max())) for n in numbers if n.numel()]
        description = f"`{call.name}`{f', in `{call.layer}`,' if call.layer else ''} made {word}"
        if ranges:
            spans = " and ".join(f"{low:.3g} to {high:.3g}" for low, high in ranges[:2])
            description += f" from values of {spans}"
        is_huge = any(HUGE < abs(end) < math.inf for ends in ranges for end in ends)
        cause: Cause = "overflow" if is_huge else "operation"
        return Origin(f"{description}.", call.place, cause, call.name, is_nan)


def _averages_nothing(call: Call) -> bool:
    if call.name not in _AVERAGING_CALLS and not call.name.endswith("_loss"):
        return "entropy" in call.name and not call.given[0].numel()
    if not call.given[0].numel():
        return True
    ignored = call.kwargs.get("ignore_index")
    return ignored is not None and len(call.given) > 1 and bool((call.given[1] == ignored).all())


def _weight_name(call: Call, weight: Tensor) -> str:
    named = call.model.module.named_parameters(call.model.name) if call.model else ()
    name = next((name for name, other in named if other is weight), None)
    return f"The weight `{name}`" if name else f"A weight of shape {describe_shape(weight)}"


def is_finite(tensor: Tensor | None) -> bool:
    if tensor is None or not is_dense(tensor) or not tensor.is_floating_point():
        return True
    if not tensor.ndim:  # A loss is checked at every step, so this case must be quick.
        return math.isfinite(tensor.item())
    values = tensor.detach()
    # A sum is quicker than a test of each value, but may overflow where the values do not.
    return values.element_size() < 2 or math.isfinite(values.sum()) or bool(values.isfinite().all())


def holds_nan(tensor: Tensor) -> bool:
    return has_values(tensor) and not is_finite(tensor) and bool(tensor.detach().isnan().any())
