"""The rule for `batch-mixing`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.experiments import (
    RECURRENT_CALLS,
    RESHAPING_CALLS,
    Result,
    Trace,
    differences,
    evaluate,
)
from torchclinic.examination.observe.listener import Skipped
from torchclinic.examination.observe.replays import RecordedCall, Replay, Replays
from torchclinic.examination.observe.samples import Sample
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.temporary_copy import copy_inputs
from torchclinic.facts.tensors import is_dense, tensors_in

_SEQUENTIAL = (*RECURRENT_CALLS, "multi_head_attention_forward")
_PRODUCTS = ("matmul", "mm", "spmm", "sparse_mm", "cdist", "einsum", "cosine_similarity")
_STATISTICS = ("mean", "sum", "std", "var", "norm", "normalize", "max", "min", "amax", "amin")


@dataclass
class _Mixing:
    output: Tensor
    batch_size: int
    culprit: Result | None  # the call in which the samples first meet

    @property
    def is_settled(self) -> bool:
        """Whether the mixing has a form that nobody writes on purpose."""
        culprit, output = self.culprit, self.output
        if culprit is None:
            return False
        if culprit.name in RESHAPING_CALLS:
            size, shape = self.batch_size, culprit.shape
            joins_whole_rows = size not in shape and size % math.prod(shape[:1]) == 0
            return size in culprit.given[:1] and len(culprit.given) > 1 and not joins_whole_rows
        if culprit.name in _SEQUENTIAL:
            # With an axis of size 1, the rows may be the steps of a single sequence.
            is_a_batch = len(culprit.given) == 3 and 1 not in culprit.given[:2]
            return is_a_batch and output.shape[:2] != culprit.given[:2]
        # The output has the shape of scores for each sample, yet its columns add up to 1. A table
        # of pairs has that shape too, but then the samples have met before the softmax.
        has_classes = output.ndim > 1 and output.shape[1] > 1
        return "softmax" in culprit.name and has_classes and _is_same_or_log(culprit.tensor, output)


class BatchMixing(Rule):
    """One sample's output depends on the other samples in its batch.

    Nothing fails, but the model learns little, and a prediction changes with the size and the order
    of the batch. The usual causes are a softmax over dimension 0, a missing `batch_first=True`, and
    a `view` that moves the batch. Mixing that may be meant is only a doubt. Examples are a mean
    over the batch, a `view` that joins whole rows, a recurrent layer that reads all the rows as the
    steps of one sequence, and a softmax whose result goes on to another model, as attention does.
    """

    kind = "batch-mixing"
    family = Family.SHAPES
    lesson = "05"
    needs = ("inputs",)

    def start(self) -> None:
        self.use(Replays)
        self.has_experimented = False
        # Findings on a softmax wait until the replays have shown which models feed another model.
        self._softmaxes: dict[int, Finding] = {}
        self._inner_models: set[int] = set()

    def experiment(self, sample: Sample) -> None:
        self.has_experimented = True
        sample = sample.unwrapped()
        if mixing := _find_mixing(sample.model.module, sample.inputs, sample.model.name):
            finding = _finding(sample.model.name, mixing)
            if mixing.culprit and "softmax" in mixing.culprit.name:
                self._softmaxes[id(sample.model.module)] = finding
            else:
                self.report(finding)

    def replay_ready(self, replay: Replay) -> None:
        replay = replay.up_to_prediction()
        models = [id(call.function) for call in replay.calls if call.has_weights]
        self._inner_models |= set(models).difference(models[-1:])
        in_parts = any(call.has_weights and not call.is_whole_model for call in replay.calls)
        if not in_parts and not any(
            "softmax" in call.name or "Softmax" in type(call.function).__name__
            for call in replay.calls
        ):
            return  # `experiment` has covered each model.
        self.has_experimented = True
        mixing = _find_mixing(replay, (replay.inputs[:1], {}), replay.model_name, replay.inputs[1:])
        if mixing is None or (culprit := mixing.culprit) is None:
            return
        if culprit.layer is not None:
            is_news = any(
                c.function is culprit.layer and not c.is_whole_model for c in replay.calls
            )
        elif any(_makes_pairs(call, replay) for call in replay.calls):
            is_news = False  # A contrastive loss takes its softmax along both axes.
        else:
            # After the last layer, a loss may compare or normalise the samples on purpose.
            places = [call.place for call in replay.calls]
            last_layer = max(i for i, call in enumerate(replay.calls) if call.has_weights)
            is_inside = in_parts and culprit.place in places[: last_layer + 1]
            is_news = mixing.is_settled or (is_inside and culprit.name in (*_STATISTICS, "softmax"))
        if is_news:
            self.report(_finding(replay.model_name, mixing))

    def run_ended(self) -> None:
        for model, finding in self._softmaxes.items():
            self.report(replace(finding, level="doubt") if model in self._inner_models else finding)
        self._softmaxes, self._inner_models = {}, set()
        if self.observer.steps and not self.has_experimented:
            raise Skipped("we could not record a call of a model, so we ran no experiment on one.")


def _makes_pairs(call: RecordedCall, replay: Replay) -> bool:
    has_weight = any(isinstance(replay.outside.get(slot), nn.Parameter) for slot in call.reads)
    return call.name in _PRODUCTS and not has_weight


def _find_mixing(
    module: nn.Module, inputs: Any, name: str, constants: Sequence[Tensor] = ()
) -> _Mixing | None:
    """Change all samples but one, and see whether that sample's output changes."""
    first = next((t for t in tensors_in(inputs) if is_dense(t) and t.ndim), None)
    if first is None or len(first) < 2 or (first.ndim < 2 and first.is_floating_point()):
        raise Skipped("the experiment needs a batch of two or more samples.")
    size, plain = len(first), evaluate(module, inputs)
    prediction = next((tensor for tensor in plain if tensor.ndim), first)
    if len(prediction) == 1 and size not in prediction.shape:
        return None  # The rows are the parts of one sample, such as the patches of a slide.
    if (changed := _with_other_samples(inputs, first, 0)) is None:
        raise Skipped("the experiment needs samples that differ.")
    mixed = _first_mixed(plain, evaluate(module, changed), size, 0)
    if mixed is None:
        return None
    if _first_mixed(plain, evaluate(module, inputs), size, 0) is not None:
        raise Skipped("the same input gives another output each time.")
    traces = Trace(_crop), Trace(_crop)
    for trace, given in zip(traces, (inputs, changed), strict=True):
        evaluate(module, given, trace)
    mixing = _Mixing(mixed, size, _culprit(traces[0].results, traces[1].results, size))
    keeps_both = first.ndim > 1 and first.shape[1] > 1 and first.shape[1] in mixed.shape[:2]
    if keeps_both and _is_time_first(module, inputs, plain, first):
        raise Skipped(
            f"`{name}` keeps dimension 1 apart, and mixes "
            "along dimension 0. If your batch comes first, pass `batch_first=True`."
        )
    others = [t for t in (*tensors_in(inputs), *constants) if t is not first and t.ndim]
    return None if _is_meant(mixing, first, others) or _holds_a_graph(module, size) else mixing


def _crop(tensor: Tensor) -> Tensor:
    """Thin out a large feature map, so that the trace has room to reach the last layers."""
    if tensor.ndim < 3 or tensor.numel() < 500_000:
        return tensor
    values = tensor.flatten(2)
    return values[:, :, :: 1 + values.shape[2] // 8]


def _is_time_first(module: nn.Module, inputs: Any, plain: list[Tensor], first: Tensor) -> bool:
    with suppress(Skipped):  # A batch that is changed along another axis may be no valid input.
        if across := _with_other_samples(inputs, first, 1):
            return _first_mixed(plain, evaluate(module, across), first.shape[1], 1) is None
    return False


def _is_meant(mixing: _Mixing, first: Tensor, others: list[Tensor]) -> bool:
    """Whether the rows are a graph's nodes or a text's tokens, or are put in pairs or groups."""
    culprit, size = mixing.culprit, mixing.batch_size
    square = size, size
    if any(t.shape == square or (len(t) != size and not t.is_floating_point()) for t in others):
        return True
    if culprit is None:
        return False
    if culprit.name in _PRODUCTS:
        return square in (culprit.given, mixing.output.shape)
    if culprit.name in _SEQUENTIAL:
        return first.numel() == size and not first.is_floating_point()
    if culprit.name in RESHAPING_CALLS and size in culprit.given[:1]:
        # Splitting the batch's axis in two keeps each sample whole.
        return math.prod(culprit.shape[:2]) == size and 1 not in culprit.shape[:1]
    return culprit.name == "batch_norm"


def _holds_a_graph(module: nn.Module, size: int) -> bool:
    """Whether the model keeps a sparse adjacency matrix of its rows, or a list of their edges."""
    attributes = [value for layer in module.modules() for value in vars(layer).values()]
    return any(
        tensor.shape == (size, size)
        if not is_dense(tensor)
        else tensor.dtype == torch.int64 and tensor.ndim == 2 and len(tensor) == 2
        for tensor in (*module.buffers(), *attributes)
        if isinstance(tensor, Tensor)
    )


def _is_same_or_log(probabilities: Tensor, output: Tensor) -> bool:
    if probabilities.shape != output.shape:
        return False
    first, second = probabilities.float(), output.float()
    return torch.equal(first, second) or torch.allclose(first, second.exp(), atol=1e-4)


def _with_other_samples(inputs: Any, first: Tensor, axis: int) -> Any:
    """Replace every sample by a copy of the middle sample, which is sure to be a valid input."""
    size, differs = first.shape[axis], False
    copies = copy_inputs(inputs)
    for original, tensor in zip(tensors_in(inputs), tensors_in(copies), strict=True):
        batched = (
            tensor.ndim > axis and tensor.shape[axis] == size and tensor.shape.count(size) == 1
        )
        if tensor is not original and is_dense(tensor) and (batched or original is first):
            values = tensor.detach()
            kept = values.narrow(axis, size // 2, 1).clone()
            if values.is_floating_point() and original is first and bool((values == kept).all()):
                values += 1
                values.narrow(axis, size // 2, 1).copy_(kept)
            else:
                values.copy_(kept)
            differs |= not torch.equal(values, original)
    return copies if differs else None


def _spares_a_sample(changed: Tensor, size: int, exactly: bool = False) -> bool:
    """Whether one sample's values are unchanged, along some axis that could hold the batch."""
    for axis, length in enumerate(changed.shape):
        if length == size or (length and length % size == 0 and not exactly):
            untouched = ~changed.movedim(axis, 0).reshape(length, -1).any(1)
            if untouched[size // 2] if length == size else untouched.sum() >= length // size:
                return True
    return False


def _first_mixed(plain: list[Tensor], other: list[Tensor], size: int, axis: int) -> Tensor | None:
    for old, new in zip(plain, other, strict=False):
        batched = old.shape == new.shape and size in old.shape[: axis + 1] and old.numel()
        if batched and not _spares_a_sample(differences(old, new), size):
            return old
    return None


def _culprit(plain: list[Result], other: list[Result], size: int) -> Result | None:
    """Return the first call that leaves no sample's values as they were."""
    scrambler = None
    for old, new in zip(plain, other, strict=False):
        if old.name != new.name or old.tensor.shape != new.tensor.shape:
            return None
        changed = differences(old.tensor, new.tensor)
        if not changed.any():
            continue
        moves_batch = (
            old.name in RESHAPING_CALLS and size in old.given[:1] and len(old.tensor) % size
        )
        if moves_batch and size in old.tensor.shape and not _spares_a_sample(changed, size, True):
            scrambler = scrambler or old
        if not _spares_a_sample(changed, size):
            return scrambler or old
    return scrambler


def _finding(name: str, mixing: _Mixing) -> Finding:
    saw = "In evaluation mode, one sample's output changed when only the other samples did."
    why = "A prediction then depends on what else is in its batch, and on the batch's size."
    fix = "Unless that is meant, check the `dim` of each sum, mean and product on this line."
    if culprit := mixing.culprit:
        saw += f" The samples first meet in `{culprit.name}`, which is given shape {culprit.given}"
        saw += f" and returns {culprit.shape}."
        if culprit.name in RESHAPING_CALLS:
            why = f"`{culprit.name}` cuts the same numbers into new rows, and moves no axis. {why}"
            fix = (
                "Use `permute` or `transpose` to move axes, and keep the batch first in a reshape."
            )
        elif culprit.name in _SEQUENTIAL:
            why = f"The layer takes dimension 0 for time, and so reads along the batch. {why}"
            fix = "Make the layer with `batch_first=True`, and give it (batch, time, features)."
        elif "softmax" in culprit.name:
            fix = "Take the softmax over each sample's own scores, usually with `dim=1`."
    place = culprit.place if culprit else None
    return BatchMixing.finding(mixing.is_settled, name, place, saw=saw, why=why, fix=fix)
