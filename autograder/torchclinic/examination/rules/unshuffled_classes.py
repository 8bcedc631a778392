"""The rule for `unshuffled-classes`."""

from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise

import numpy as np
from torch import Tensor
from torch.utils.data import SequentialSampler
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.batches import Batches
from torchclinic.examination.observe.epochs import LoaderPass
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.graph import stamp
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.dataset_rows import MOST_ROWS, columns_of
from torchclinic.facts.places import Place

FEWEST_STEPS, MOST_STEPS, FEWEST_LABELS, MOST_LOSSES = 3, 100, 8, 8
_LOSSES = ("cross_entropy", "nll_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits")
_CONSTANTS = ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "fill", "new_zeros")


@dataclass
class _Labels:
    """The labels that one line's loss has been trained on."""

    loader_pass: LoaderPass | None
    # Whether all the labels, seen or not, lie in one long run for each class. None if not known.
    is_sorted_at_source: bool | None
    by_step: dict[int, list[float]] = field(default_factory=dict)
    in_first_pass: list[float] = field(default_factory=list)  # the first label of each batch

    def add(self, step: int, labels: list[float], loader_pass: LoaderPass | None) -> None:
        self.by_step.setdefault(step, []).extend(labels)
        if loader_pass and loader_pass is self.loader_pass:
            self.in_first_pass.append(labels[0])

    @property
    def classes_return(self) -> bool:
        """Whether a class comes back within one epoch, as it does in a time series."""
        if self.is_sorted_at_source is not None:
            return not self.is_sorted_at_source
        runs = [label for label, _ in groupby(self.in_first_pass)]
        return len(runs) > len(set(runs))


class UnshuffledClasses(Rule):
    """Each batch holds one class, because the data is sorted and nothing shuffles it.

    The loss falls within a class and jumps at the next. The model ends each epoch by favouring the
    last class, and BatchNorm makes matters worse. The finding is a doubt when the batches do not
    come from a DataLoader. It is also a doubt when a class comes back later in the epoch, because a
    time series may be read in its order on purpose.
    """

    kind = "unshuffled-classes"
    family = Family.DATA
    lesson = "10"
    needs = ("loop",)
    call_names = frozenset((*_LOSSES, *_CONSTANTS, "to", "cuda", "long", "float"))

    def start(self) -> None:
        self.batches = self.use(Batches)
        self.losses: dict[Place | None, _Labels] = {}

    def reset_look(self) -> None:
        # These are labels that the loop makes up, as a GAN or a contrastive loss does.
        self.constants = WeakIdKeyDictionary()

    def torch_called(self, call: Call) -> None:
        if not call.results:
            return
        if call.name not in _LOSSES:
            if call.name in _CONSTANTS or any(tensor in self.constants for tensor in call.given):
                self.constants[call.results[0]] = True
            return
        target, mark = call.argument(1, "target"), stamp(call.results[0], call.name, call.place)
        if (
            mark is None
            or target in self.constants
            or not target.ndim
            or target.numel() != len(target)
        ):
            return
        if call.place not in self.losses and len(self.losses) < MOST_LOSSES:
            current = self.batches.epochs.current
            current = None if current is None or current.is_finished else current
            self.losses[call.place] = _Labels(current, _is_sorted_at_source(target, current))
        if (seen := self.losses.get(call.place)) and len(seen.by_step) < MOST_STEPS:
            step, labels = self.observer.steps, target.flatten().tolist()
            mark.if_used.append(partial(seen.add, step, labels, self.batches.epochs.current))

    def run_ended(self) -> None:
        for place, seen in self.losses.items():
            steps = [
                set(labels) for labels in seen.by_step.values() if len(labels) >= FEWEST_LABELS
            ]
            pure = [min(classes) for classes in steps if len(classes) == 1]
            if len(pure) < max(FEWEST_STEPS, len(steps) / 2):
                continue
            # A GAN's labels alternate between real and fake, and a rare class may be absent.
            repeats = sum(first == second for first, second in pairwise(pure))
            stays = repeats >= len(pure) * (0.75 if seen.classes_return else 0.5)
            in_order = seen.is_sorted_at_source or (len(set(pure)) > 1 and stays)
            loader = seen.loader_pass.loader if seen.loader_pass else None
            sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
            if in_order and (loader is None or isinstance(sampler, SequentialSampler)):
                self._report(seen, place, f"{len(pure)} of the {len(steps)}")

    def _report(self, seen: _Labels, place: Place | None, how_many: str) -> None:
        fix = "Shuffle the inputs and labels together in each epoch, with one `torch.randperm`."
        if seen.loader_pass:
            place = self.batches.place_of(seen.loader_pass)
            fix = "Make the training loader with `shuffle=True`."
        order = "has long runs of one class" if seen.classes_return else "is sorted by class"
        self.report(
            self.finding(
                seen.loader_pass is not None and not seen.classes_return,
                "",
                place,
                saw=f"In {how_many} steps that we looked at, every label was of the same class. "
                f"The data {order}, and is read in that order.",
                why="Each step pulls the model towards one class, so the model forgets the classes "
                "that came earlier.",
                fix=fix,
            )
        )


def _is_sorted_at_source(target: Tensor, loader_pass: LoaderPass | None) -> bool | None:
    """Look at all the labels, because the first class may outlast the steps that we see."""
    if loader_pass:
        columns = columns_of(loader_pass.loader.dataset)
    else:  # A slice shares its storage with the tensor that it was cut from.
        columns = [target.new_empty(0).set_(target.untyped_storage())] if target.is_cpu else []
    first, answer = target.flatten().tolist(), None
    for column in columns:
        if len(column) > len(first) and _is_a_number(column[0]):
            part = column[:MOST_ROWS]
            labels = np.ravel(part.tolist() if isinstance(part, Tensor) else part)
            changes = np.count_nonzero(labels[1:] != labels[:-1])
            has_long_runs = 0 < changes < len(labels) / (2 * len(first))
            is_sorted = changes == len(np.unique(labels)) - 1
            if labels[: len(first)].tolist() != first:
                continue
            if has_long_runs and is_sorted:
                return True
            if not is_sorted:
                answer = False
    return answer


def _is_a_number(value: object) -> bool:
    if isinstance(value, Tensor | np.ndarray):
        return value.reshape(-1).shape == (1,)
    return isinstance(value, int | float | np.number)
