"""The rule for `loss-broadcast`."""

import math
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.graph import stamp
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.torch_internals import base_of
from torchclinic.words import shape_text

_LOSSES = {"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div", "poisson_nll_loss"}
_LOSSES |= {"gaussian_nll_loss", "margin_ranking_loss"}
_PAIRING = {"add", "sub", "mul", "div", "where", "min", "max", "minimum", "maximum", "eq"}
_REDUCING = {"mean", "sum", "norm", "nanmean"}
# A loss that is meant to be pairwise does more than this to its pairs, such as ranking them.
_PLAIN = {"pow", "square", "abs", "neg", "sqrt", "clamp", "float", "to", "detach"}
_PLAIN |= _PAIRING | _REDUCING | _LOSSES
_ADDS_AXIS = {"unsqueeze", "getitem", "view", "reshape", "T", "t", "transpose", "mT"}


@dataclass(frozen=True)
class _Broadcast:
    """A broadcast that paired each value of one tensor with each value of another."""

    shapes: tuple[tuple[int, ...], ...]  # of the two operands, and of their result
    place: Place | None
    is_bug: bool


class LossBroadcast(Rule):
    """The loss compares each sample with every other.

    Predictions of shape (32, 1) and targets of shape (32,) broadcast to (32, 32), with no error.
    The loss stalls near the variance of the targets, and the model predicts their average. The
    finding is a doubt if the code may mean to compare all pairs. Nothing is reported if it clearly
    does, as when it adds a different axis to each of two tensors and subtracts them.
    """

    kind = "loss-broadcast"
    family = Family.SHAPES
    lesson = "05"
    needs = ("inputs",)
    explains_away = ("metric-broadcast",)

    def reset_look(self) -> None:
        self.broadcasts = WeakIdKeyDictionary()
        self.reshaped = WeakIdKeyDictionary()  # the line that gave a tensor an axis of size 1

    def torch_called(self, call: Call) -> None:
        if not call.results or not call.given:
            return
        result = call.results[0]
        if call.name in _ADDS_AXIS and _has_new_axis(call.given[0], result):
            self.reshaped[result] = call.place
        broadcast = self._inherited_broadcast(call, result) or self._new_broadcast(call, result)
        if broadcast is None:
            return
        if result.numel() > 1 and call.name not in _LOSSES:
            self.broadcasts[result] = broadcast
        elif mark := stamp(result, call.name, call.place):
            mark.if_used.append(partial(self.report, _finding(broadcast)))

    def _new_broadcast(self, call: Call, result: Tensor) -> _Broadcast | None:
        if len(call.given) < 2 or (call.name not in _LOSSES and call.name not in _PAIRING):
            return None
        a, b = call.given[-2:] if call.name == "where" else call.given[:2]
        if a.shape == b.shape or min(a.numel(), b.numel()) < 2:
            return None
        joint = _broadcast_shape(a, b)
        is_all_pairs = a.numel() == b.numel() and joint not in (_padded(a, b), _padded(b, a))
        shapes = tuple(a.shape), tuple(b.shape), joint
        on_purpose = [self.reshaped.get(t) for t in (a, b) if t in self.reshaped]
        # Both were given an axis, or the pairs are those of one sample, as in quantile regression.
        is_within_a_sample = is_all_pairs and a.ndim > 2 and a.shape[0] == b.shape[0] > 1
        looks_meant = len(on_purpose) == 2 or (on_purpose and is_within_a_sample)
        # Code that wants the pairs goes on to weight them, so it does not let a loss average them.
        is_averaged = call.name in _LOSSES and call.kwargs.get("reduction") != "none"
        if a.ndim == b.ndim and looks_meant and not is_averaged:
            return None
        if call.name in _LOSSES:
            # A single target for a whole batch may be meant, but a target for each sample that
            # is repeated across that sample's outputs seldom is.
            is_stretched = a.numel() != b.numel() and a.shape[0] == b.shape[0]
            is_stretched &= call.name != "margin_ranking_loss"  # It may have many negatives.
            return (
                _Broadcast(shapes, call.place, is_all_pairs)
                if is_all_pairs or is_stretched
                else None
            )
        if (
            not is_all_pairs
            or len(on_purpose) == 2
            or base_of(a) is base_of(b)
            or call.place in on_purpose
            or any(_is_a_weight(base_of(tensor), call) for tensor in (a, b))
        ):
            return None
        learned = a.requires_grad and b.requires_grad
        return _Broadcast(shapes, call.place, not on_purpose and not learned and a.ndim != b.ndim)

    def _inherited_broadcast(self, call: Call, result: Tensor) -> _Broadcast | None:
        source = next((t for t in call.given if t in self.broadcasts), None)
        if source is None:
            return None
        broadcast = self.broadcasts[source]
        # Pairs that are combined with a real table of pairs, as in a squared distance, are meant.
        tables = [t for t in call.given if t.shape == source.shape and t not in self.broadcasts]
        kept = result.shape == source.shape or call.name in _REDUCING | _LOSSES
        if not kept or (tables and source.ndim > 1):
            self.broadcasts.pop(result, None)
            return None
        return broadcast if call.name in _PLAIN else replace(broadcast, is_bug=False)


def _is_a_weight(tensor: Tensor, call: Call) -> bool:
    """A weight or a buffer holds no samples, even if it happens to be as long as the batch."""
    buffers = call.layers[-1].buffers(recurse=False) if call.layers else ()
    return isinstance(tensor, nn.Parameter) or any(tensor is buffer for buffer in buffers)


def _has_new_axis(before: Tensor, after: Tensor) -> bool:
    return 1 in after.shape and after.numel() == before.numel() and after.shape != before.shape


def _padded(a: Tensor, b: Tensor) -> tuple[int, ...]:
    return (1,) * (b.ndim - a.ndim) + tuple(a.shape)


def _broadcast_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    return tuple(map(max, _padded(a, b), _padded(b, a)))


def _repair(first: tuple[int, ...], second: tuple[int, ...]) -> str:
    """Return advice without sizes in it, so that it holds for a last, smaller batch too."""
    if math.prod(first) != math.prod(second):
        return (
            "Make the model's output and the target the same shape. If one target really is meant "
            "for several outputs, say so with `.expand_as(...)`."
        )
    for longer, shorter in ((first, second), (second, first)):
        for axis in range(1, len(longer)):
            if longer[axis] == 1 and longer[:axis] + longer[axis + 1 :] == shorter:
                return (
                    f"Drop the spare axis from the tensor of shape {shape_text(longer)}, with "
                    f"`.squeeze({axis})`."
                )
    return "Give the output the shape of the target, with `.reshape_as(target)`."


def _finding(broadcast: _Broadcast) -> Finding:
    return LossBroadcast.finding(
        broadcast.is_bug,
        "",
        broadcast.place,
        saw="Shapes {} and {} were broadcast to {}, and the loss was made from all of it.".format(
            *map(shape_text, broadcast.shapes)
        ),
        why="Broadcasting lines shapes up from the right and repeats any axis of size 1. So each "
        "value meets values that are not its own, and the model learns to predict their average.",
        fix=_repair(*broadcast.shapes[:2]),
    )
