"""The rule for `scrambled-axes`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.experiments import RECURRENT_CALLS, RESHAPING_CALLS
from torchclinic.examination.observe.graph import stamp
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place

Shape = tuple[int, ...]

# These calls give each axis a meaning, such as channels, time or classes.
_READS_CHANNELS_FIRST = ("conv1d", "conv2d", "conv3d", "cross_entropy", "nll_loss")
_READS_AXES = (
    *(*_READS_CHANNELS_FIRST, *RECURRENT_CALLS),
    *("multi_head_attention_forward", "scaled_dot_product_attention"),
)
# These calls do too, but a model may regroup its own features for them on purpose.
_MAY_READ_AXES = ("linear", "matmul", "bmm", "einsum", "batch_norm", "mse_loss", "l1_loss")
# A scrambled tensor is still scrambled after these calls.
_CARRIES = (
    *("contiguous", "clone", "detach", "to", "cuda", "cpu", "float", "half", "type", "data"),
    *("add", "sub", "mul", "div", "relu", "gelu", "dropout", "layer_norm", "log_softmax", "pad"),
    *("stack", "cat", "getitem", "split", "chunk", "unsqueeze", "squeeze", "transpose", "permute"),
)
_FRAMES_JOINED = (2, 3)  # how many frames a speech model usually joins into one
IMAGES_CHECKED = 2


@dataclass(frozen=True)
class _Reshape:
    name: str
    place: Place | None
    before: Shape
    after: Shape
    repair: str

    def may_join_frames(self, reader: Call) -> bool:
        """Whether the call may be joining, or splitting, the frames of a sequence.

        The result would then be (batch, time, features), and would have to be transposed for a
        reader that takes channels first.
        """
        if reader.name in _READS_CHANNELS_FIRST and reader.given[0].shape == self.after:
            return False
        if len(self.before) != 3 or len(self.after) != 3 or self.before[0] != self.after[0]:
            return False
        return max(self.before[1:]) / max(1, min(self.before[1:])) in _FRAMES_JOINED


class ScrambledAxes(Rule):
    """`view` or `reshape` is used where the axes should have been transposed.

    The shape comes out right, so nothing fails. But pixels, channels or time steps are jumbled, and
    the model learns slowly or not at all. The finding is a bug when the result goes into a
    convolution, a recurrent layer, attention or a loss over classes, and otherwise a doubt. It is
    also a doubt if the call may be joining a sequence's frames in twos or threes. We cannot see a
    reshape in NumPy or in a loader's worker, but colour images that such a reshape has jumbled give
    a doubt.
    """

    kind = "scrambled-axes"
    family = Family.DATA
    lesson = "10"
    needs = ("inputs",)
    call_names = frozenset((*RESHAPING_CALLS, *_READS_AXES, *_MAY_READ_AXES, *_CARRIES))

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        is_same_line = (own.file, own.line) == (other.file, other.line)
        is_as_sure = own.level == "bug" or other.level == "doubt"
        return other.kind in ("batch-mixing", "future-leak") and is_same_line and is_as_sure

    def start(self) -> None:
        self.images_checked = 0
        # Data may be reshaped long before it is used, so this outlasts a look.
        self.scrambled = WeakIdKeyDictionary()
        # Reshapes that have made new sizes. If such a reshape ever swaps sizes, that is by chance.
        self.regrouping: set[Hashable] = set()

    def torch_called(self, call: Call) -> None:
        if not call.given or not call.results:
            return
        source, result = call.given[0], call.results[0]
        earlier = next((self.scrambled[t] for t in call.given[:3] if t in self.scrambled), None)
        if call.name in RESHAPING_CALLS:
            before, after = tuple(source.shape), tuple(result.shape)
            if earlier:  # Flattening the tensor, or reshaping it back, undoes the harm.
                if _long_axes(after)[-2:] == _long_axes(earlier.after)[-2:]:
                    self.scrambled[result] = earlier
            elif (repair := _transpose_for(before, after)) and not _regroups_rows(call):
                self.scrambled[result] = _Reshape(call.name, call.place, before, after, repair)
            elif len(before) == len(after) and sorted(before) != sorted(after):
                self.regrouping.add(_signature(call.place, before, after))
        elif earlier and call.name in _CARRIES:
            for tensor in call.results:
                self.scrambled[tensor] = earlier
        elif earlier:
            report = partial(self._report, earlier, call.name, earlier.may_join_frames(call))
            if mark := stamp(result, call.name, call.place):
                mark.if_used.append(report)
            elif call.name in _READS_AXES:  # The layer is frozen, or is being evaluated.
                report()
        elif call.name == "conv2d" and not source.requires_grad:
            self._check_images(source, call.place)

    def _report(self, reshape: _Reshape, reader: str, may_be_meant: bool) -> None:
        is_attention = reader in ("matmul", "bmm") and len(reshape.after) > len(reshape.before)
        signature = _signature(reshape.place, reshape.before, reshape.after)
        self.report(
            self.finding(
                (reader in _READS_AXES or is_attention) and not may_be_meant,
                "",
                reshape.place,
                saw=f"`{reshape.name}` turns shape {reshape.before} into {reshape.after}, and the "
                f"result goes into `{reader}`.",
                why=f"`{reshape.name}` keeps the numbers in their order, and only cuts them into "
                "new rows. It moves no axis, so values from different positions are jumbled.",
                fix=reshape.repair,
                still_holds=lambda: signature not in self.regrouping,
            )
        )

    def _check_images(self, images: Tensor, place: Place | None) -> None:
        is_colour = images.ndim == 4 and images.shape[1] == 3 and images.shape[3] >= 8
        if not is_colour or self.images_checked >= IMAGES_CHECKED:
            return
        self.images_checked += 1
        rows = images[:8].float()
        gaps = [float((rows[..., n:] - rows[..., :-n]).abs().mean()) for n in (1, 2, 3)]
        if gaps[2] < 0.6 * min(gaps[:2]):
            self.report(
                self.finding(
                    False,
                    "",
                    place,
                    saw="In these images, pixels that are three apart are much more alike than "
                    "pixels that are side by side.",
                    why="That happens when images of shape (height, width, 3) are reshaped to (3, "
                    "height, width). Red, green and blue then alternate along each row.",
                    fix="Where the images are loaded, replace `reshape` by `transpose(2, 0, 1)` "
                    "for an array, or by `permute(2, 0, 1)` for a tensor. For a batch, the "
                    "order is `(0, 3, 1, 2)`.",
                )
            )


def _signature(place: Place | None, before: Shape, after: Shape) -> Hashable:
    """Return what stays the same about a reshape when the length of a sequence changes."""
    return place, len(before), len(after), before[-1:], after[-1:]


def _regroups_rows(call: Call) -> bool:
    """Whether the call is like `view(-1, size)`, which swaps two sizes only by coincidence."""
    sizes = call.args[1] if call.args[1:] and isinstance(call.args[1], Sequence) else call.args[1:]
    before, after = call.given[0].shape, call.results[0].shape
    return before[0] != after[0] and (len(after) == 2 or list(sizes[:1]) == [-1])


def _long_axes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _transpose_for(before: Shape, after: Shape) -> str | None:
    """Return the repair, if the two shapes show that a transpose was meant."""
    if _long_axes(before) == _long_axes(after):
        return None
    if sorted(before) == sorted(after):
        unused = list(range(len(before)))
        order = [unused.pop([before[axis] for axis in unused].index(size)) for size in after]
        return f"Replace the call by `.permute({', '.join(map(str, order))})`."
    if _splits_heads(before, after):
        return (
            "Split the last axis first, and then move the heads: "
            "`.view(batch, length, heads, -1).transpose(1, 2)`."
        )
    if _splits_heads(after, before):
        return "Swap the axes first, and then merge the last two: `.transpose(1, 2).flatten(2)`."
    return None


def _splits_heads(merged: Shape, split: Shape) -> bool:
    """Whether the shapes are (batch, length, width) and (batch, heads, length, width / heads)."""
    if len(merged) != 3 or len(split) != 4 or 1 in split[1:]:
        return False
    return merged[:2] == (split[0], split[2]) and split[1] != split[2]
