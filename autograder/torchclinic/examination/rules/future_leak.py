"""The rule for `future-leak`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from torchclinic import torch_internals
from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Arguments
from torchclinic.examination.observe.experiments import (
    RECURRENT_CALLS,
    Result,
    Trace,
    differences,
    evaluate,
)
from torchclinic.examination.observe.listener import Skipped
from torchclinic.examination.observe.observer import name_of_call
from torchclinic.examination.observe.replays import Replay, Replays
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.tensors import is_dense

_CLASS_LOSSES = ("cross_entropy", "nll_loss")
_VALUE_LOSSES = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
_ATTENTION = ("multi_head_attention_forward", "scaled_dot_product_attention")
_PRODUCTS = ("matmul", "bmm", "einsum", "softmax")
_MIXES_POSITIONS = (*_ATTENTION, *RECURRENT_CALLS, "conv1d", "softmax")
_SUMMARIES = ("getitem", "select", "gather", "mean", "sum", "max", "amax", "std", "var")
FEWEST_MATCHES = 12  # Fewer labels than this could equal the tokens by chance.
_FIXES = {
    "multi_head_attention_forward": "Pass a causal mask to this call, such as "
    "`nn.Transformer.generate_square_subsequent_mask(length)`. In a boolean mask for this layer, "
    "True hides a position.",
    "scaled_dot_product_attention": "Pass `is_causal=True`, or an `attn_mask` that is True on and "
    "below the diagonal, and nowhere above it.",
    "conv1d": "Pad on the left only. Make the layer with `padding=0`, and give it "
    "`F.pad(x, (dilation * (kernel_size - 1), 0))`.",
    **dict.fromkeys(RECURRENT_CALLS, "Make the layer with `bidirectional=False`."),
    **dict.fromkeys(
        _PRODUCTS,
        "Before the softmax, which must run over the last dimension, hide the later positions with "
        "`scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)`.",
    ),
}


class _FirstLoss(TorchFunctionMode):
    """Notes the operands of the first loss, with one row of scores for each label."""

    scores: Tensor | None = None
    terms: Tensor | None = None  # the loss for each label, if the call does not reduce them

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call, name = Arguments(args, torch_internals.all_keywords(func, kwargs)), name_of_call(func)
        if self.scores is None and name in (*_CLASS_LOSSES, *_VALUE_LOSSES):
            scores, self.labels = call.argument(0, "input"), call.argument(1, "target").detach()
            self.counted = self.labels.flatten().cpu() != call.kwargs.get("ignore_index", torch.nan)
            if name in _VALUE_LOSSES and scores.shape == self.labels.shape:
                self.scores = scores.detach().reshape(-1, 1).clone()
            elif name in _CLASS_LOSSES and self.labels.ndim and not self.labels.is_floating_point():
                self.scores = scores.detach().movedim(1, -1).flatten(0, -2).clone()
            if self.scores is not None and call.kwargs.get("reduction") == "none":
                self.terms = func(*args, **call.kwargs)
                self.total = self.terms.clone()
                return self.total
        result = func(*args, **call.kwargs)
        if self.terms is not None and isinstance(result, Tensor) and result.requires_grad:
            self.total = result
        return result

    def leave_out_masked_labels(self) -> None:
        """A label does not count if the program masks its term, as it may for a prompt."""
        if self.terms is not None and self.terms.requires_grad:
            ones = torch.ones_like(self.total)
            (slopes,) = torch.autograd.grad(self.total, self.terms, ones, materialize_grads=True)
            self.counted &= slopes.flatten().cpu() != 0


@dataclass
class _Alignment:
    """A way in which the labels repeat one of the inputs."""

    input_number: int
    time_axis: int
    shift: int  # Label t is the input at t + shift.
    rows: Tensor  # the row of each label among the scores, by sequence, position and feature
    counted: Tensor  # whether the loss counts each of those labels


@dataclass
class _Effect:
    """What happened when the input was changed at one position."""

    position: int
    changed_inputs: tuple[Tensor, ...]
    moved: list[bool]  # whether the scores changed, for each position

    @property
    def goes_forwards_only(self) -> bool:
        return not any(self.moved[: self.position]) and any(self.moved[self.position + 1 :])


class FutureLeak(Rule):
    """A model that predicts the next token can see that token.

    The training and validation losses fall far lower than they should, yet what the model generates
    is nonsense. The cause is a missing or wrong causal mask, a bidirectional RNN, a convolution
    that is padded on both sides, or labels that are not shifted. We change one token of a real
    batch, and see whether the prediction of that token changes. The finding is a doubt if we cannot
    tell which call lets the token through, or if two RNNs may be meant to reconstruct their input.
    """

    kind = "future-leak"
    family = Family.SEQUENCES
    lesson = "10"
    needs = ("inputs", "loss")

    def start(self) -> None:
        self.use(Replays)

    def replay_ready(self, replay: Replay) -> None:
        if not any(_could_be_sequences(tensor) for tensor in replay.inputs):
            return
        loss = _first_loss(replay, replay.inputs)
        if loss.scores is None:
            return
        loss.leave_out_masked_labels()
        # If the labels follow any input, that input is the decoder's, and another may be copied.
        alignments = list(_alignments(replay.inputs, loss, 1))
        if not alignments and not loss.labels.is_floating_point():
            alignments = list(_alignments(replay.inputs, loss, 0))
        trials = [(a, e) for a in alignments if (e := _change_a_token(replay, a, loss.scores))]
        if not trials or not all(e.moved[e.position - a.shift] for a, e in trials):
            return
        again = _first_loss(replay, replay.inputs).scores
        if again is None or differences(loss.scores, again).any():
            raise Skipped("the same input gives another output each time.")
        if trials[-1][0].shift:
            self._report_the_leaking_call(replay, *trials[-1])
        elif any(effect.goes_forwards_only for _, effect in trials):
            # A model that reads in both directions, and returns its input, is an autoencoder.
            self.report(_unshifted_finding(replay))

    def _report_the_leaking_call(
        self, replay: Replay, alignment: _Alignment, effect: _Effect
    ) -> None:
        length = replay.inputs[alignment.input_number].shape[alignment.time_axis]

        def crop(tensor: Tensor) -> Tensor:
            # A few sequences show as much as the whole batch does.
            return tensor[:4] if tensor.ndim > 2 and abs(len(tensor) - length) > 1 else tensor

        traces = Trace(crop), Trace(crop)
        evaluate(replay, (replay.inputs, {}), traces[0])
        evaluate(replay, (effect.changed_inputs, {}), traces[1])
        results = traces[0].results
        reach = [
            _reach(old, new, effect.position, length)
            for old, new in zip(results, traces[1].results, strict=False)
        ]
        first = reach.index("earlier") if "earlier" in reach else None
        if first is None and not traces[0].is_full:
            return  # The token arrives only through a summary, as in an autoencoder.
        if first is not None and _has_a_decoder(results, reach, first):
            return
        culprit = None if first is None else results[first]
        fix = _FIXES.get(culprit.name) if culprit else None
        through = f" The token first gets through in `{culprit.name}`." if culprit and fix else ""
        self.report(
            self.finding(
                fix is not None,
                replay.model_name,
                culprit.place if culprit else replay.calls[0].place,
                saw="The label at each position is the next token of the input. When we changed "
                f"only the token at position {effect.position}, the prediction of that token "
                f"changed too.{through}",
                why="The model can read its own labels. The loss falls, in validation too, but "
                "when the model generates there is no next token to read.",
                fix=fix or "Let each position use only itself and the positions before it.",
            )
        )


def _could_be_sequences(tensor: Tensor) -> bool:
    shapes = (2, 3) if tensor.is_floating_point() else (1, 2)
    return is_dense(tensor) and tensor.ndim in shapes and tensor.numel() > FEWEST_MATCHES


def _first_loss(replay: Replay, inputs: tuple[Tensor, ...]) -> _FirstLoss:
    evaluate(replay, (inputs, {}), loss := _FirstLoss())
    return loss


def _alignments(inputs: tuple[Tensor, ...], loss: _FirstLoss, shift: int) -> Iterator[_Alignment]:
    labels = loss.labels.flatten().cpu()
    for number, tensor in enumerate(inputs):
        if not _could_be_sequences(tensor) or (tokens := _as_tokens(tensor, labels)) is None:
            continue
        for time_axis in (1, 0) if tensor.ndim > 1 else (0,):
            sequences = tokens if time_axis else tokens.transpose(0, 1)
            count, length, width = sequences.shape
            positions, remainder = divmod(len(labels), count * width)
            if remainder or positions not in (length, length - shift) or length < 3:
                continue
            numbers = torch.arange(len(labels), device="cpu")
            time_first = numbers.view(positions, count, width).transpose(0, 1)
            for rows in (numbers.view(count, positions, width), time_first):
                rows, expected = rows[:, : length - shift], sequences[:, shift:]
                counted = loss.counted[rows]
                seen = labels[rows][counted]
                is_same = bool((seen == expected[counted]).all())
                if is_same and len(seen) >= FEWEST_MATCHES and len(seen.unique()) > 2:
                    yield _Alignment(number, time_axis, shift, rows, counted)
                    break


def _as_tokens(tensor: Tensor, labels: Tensor) -> Tensor | None:
    """Return an input with three axes, and with values of the labels' kind."""
    tokens = tensor.cpu()
    if tokens.is_floating_point() and not labels.is_floating_point():
        if tokens.ndim < 3 or not (tokens.count_nonzero(-1) == 1).all():  # It is not one-hot.
            return None
        tokens = tokens.argmax(-1)
    return tokens.reshape(*tokens.shape, *[1] * (3 - tokens.ndim))


def _change_a_token(replay: Replay, alignment: _Alignment, scores: Tensor) -> _Effect | None:
    """Repeat the token before one position in its place. Return None if that changes nothing."""
    axis, original = alignment.time_axis, replay.inputs[alignment.input_number]
    counted = alignment.counted.any(2).any(0).nonzero().flatten() + alignment.shift
    positions = [position for position in counted.tolist() if position > 0]
    middle = len(positions) // 2
    for position in positions[middle : middle + 3]:
        changed = original.clone()
        changed.select(axis, position).copy_(original.select(axis, position - 1))
        if torch.equal(changed, original):
            continue
        inputs = tuple(changed if tensor is original else tensor for tensor in replay.inputs)
        new = _first_loss(replay, inputs).scores
        if new is None or new.shape != scores.shape:
            return None
        moved = differences(scores, new).any(1).cpu()[alignment.rows] & alignment.counted
        return _Effect(position, inputs, moved.any(2).any(0).tolist()) if moved.any() else None
    return None


def _reach(old: Result, new: Result, position: int, length: int) -> str:
    """Say how far a change at `position` has spread in one result."""
    if old.tensor.shape != new.tensor.shape:
        return "unknown"
    changed = differences(old.tensor, new.tensor)
    if not changed.any():
        return "nowhere"
    # A convolution may add padding on the right, and a model may drop the last token.
    lengths = range(length - 1, (2 * length if old.name in ("conv1d", "pad") else length) + 1)
    axes = [axis for axis, size in enumerate(changed.shape) if size in lengths]
    if not axes:
        return "unknown"
    is_causal = any(not changed.narrow(axis, 0, position).any() for axis in axes)
    # Attention scores change in a column as well as a row, and a mask may yet remove the column.
    is_table = changed.ndim > 1 and changed.shape[-1] == changed.shape[-2] and len(axes) > 1
    if is_causal or (is_table and old.name not in _MIXES_POSITIONS):
        return "later"
    return "earlier"


def _has_a_decoder(results: list[Result], reach: list[str], leak: int) -> bool:
    """Whether the leak is an encoder's, beside a decoder that reads the tokens in order."""
    culprit = results[leak]
    source = culprit.source
    is_summary = source is None or reach[source] != "later"
    if culprit.name not in _FIXES and (is_summary or culprit.name in _SUMMARIES):
        return True
    if culprit.name in RECURRENT_CALLS and not culprit.is_bidirectional:
        return True
    pairs = list(zip(results, reach, strict=False))
    if sum(result.name == "embedding" and extent != "nowhere" for result, extent in pairs) > 1:
        return True
    return any(
        (result.name in _ATTENTION and extent == "later")
        or (result.name in (*RECURRENT_CALLS, "cat") and not result.is_bidirectional)
        for result, extent in pairs[leak + 1 :]
        if result.source is not None and reach[result.source] == "later"
    )


def _unshifted_finding(replay: Replay) -> Finding:
    calls = [call for call in replay.calls if call.is_loss] or replay.calls[-1:]
    models = [call.function for call in replay.calls if isinstance(call.function, nn.Module)]
    rnns = {layer for model in models for layer in model.modules() if isinstance(layer, nn.RNNBase)}
    return FutureLeak.finding(
        len(rnns) < 2,  # Two may be the encoder and the decoder of an autoencoder.
        replay.model_name,
        calls[0].place,
        saw="The model reads from left to right, and the label at each position is the token that "
        "the model was given at that same position.",
        why="The model learns to copy its input, and not to predict the next token. The loss falls "
        "almost to zero, and generation repeats one token.",
        fix="Shift the labels by one. Give the model `tokens[:, :-1]`, and compare its output with "
        "`tokens[:, 1:]`.",
    )
