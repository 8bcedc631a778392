"""The rule for `random-evaluation`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import SequentialSampler
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.batches import Batches
from torchclinic.examination.observe.deliveries import Deliveries
from torchclinic.examination.observe.epochs import Epochs, LoaderPass
from torchclinic.examination.observe.events import Call, Forward, FunctionCall, Model
from torchclinic.examination.observe.listener import after, before
from torchclinic.examination.observe.predictions import SCORING, Predictions
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.facts.tensors import is_dense, magnitude

_DRAWS = frozenset({"rand", "randn", "randint", "rand_like", "randn_like", "uniform", "normal"})


@dataclass
class _Record:
    """What the passes over one loader have shown."""

    is_trained_on: bool = False
    is_scored: bool = False
    draws_at: Place | None = None
    first_batch: tuple[str, str] | None = None  # summaries of its inputs and of its labels
    differs: bool | None = None  # None until two passes have been compared
    has_random_labels: bool = False

    @property
    def may_be_augmented(self) -> bool:
        return not (self.is_trained_on or self.has_random_labels or self.differs is False)


class RandomEvaluation(Rule):
    """The validation or test data goes through random augmentation.

    The score of one and the same model changes from pass to pass, and is lower than it should be.
    This often happens when `random_split` divides a data set that has the training transform. It is
    a doubt, because some tasks, such as denoising, are evaluated on random inputs. Data whose
    labels also change from pass to pass, such as masked tokens, is not reported.
    """

    kind = "random-evaluation"
    family = Family.EVALUATION
    lesson = "10"
    needs = ("loop",)
    between_looks = True
    call_names = _DRAWS | SCORING

    def start(self) -> None:
        self.batches, self.epochs = self.use(Batches), self.use(Epochs)
        self.predictions, self.deliveries = self.use(Predictions), self.use(Deliveries)
        self._records = WeakIdKeyDictionary()  # by loader
        self._loading: LoaderPass | None = None
        self._seed = 0

    def _record(self, loader_pass: LoaderPass) -> _Record:
        return self._records.setdefault(loader_pass.loader, _Record())

    @before("next_batch")
    def loading(self, call: FunctionCall) -> None:
        self._loading, self._seed = self.epochs.pass_of(call.args[0]), torch.initial_seed()

    @after("next_batch")
    def loaded(self, call: FunctionCall) -> None:
        self._loading = None

    def torch_called(self, call: Call) -> None:
        if call.name in _DRAWS:
            # A data set that seeds its own draws gives the same sample every time.
            is_seeded = call.kwargs.get("generator") or torch.initial_seed() != self._seed
            if self._loading and not is_seeded:
                self._record(self._loading).draws_at = call.place
        elif (pair := self.predictions.paired(call)) and (source := self.predictions.of(pair[0])):
            # Class labels do not change with the input, as the target of a denoiser does.
            is_label = not pair[1].is_floating_point() or pair[1].numel() == source.rows
            if source.loader_pass and is_label and not source.forward.with_graph:
                self._record(source.loader_pass).is_scored = True
                self._judge(source.loader_pass)

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        current = self.epochs.current
        if not current or current.batches != 1 or current.is_finished:
            return
        if not (batch := self.batches.batch_of(forward, inputs)) or not batch.loader_pass:
            return
        record, delivery = self._record(current), self.deliveries.latest
        record.is_trained_on |= batch.is_training
        if not delivery or not delivery.tensors:
            return
        tensor, *others = (reference() for reference in delivery.tensors)
        if (
            not record.is_trained_on
            and not record.differs
            and tensor is not None
            and is_dense(tensor)
        ):
            labels = [t for t in others if t is not None and _survives_augmentation(t)]
            summary = _summary([tensor]), _summary(labels)
            if record.first_batch is not None:
                record.differs = summary[0] != record.first_batch[0]
                record.has_random_labels = summary[1] != record.first_batch[1]
            record.first_batch = summary
            self._judge(current)

    def _judge(self, loader_pass: LoaderPass) -> None:
        record = self._record(loader_pass)
        is_in_order = isinstance(loader_pass.loader.sampler, SequentialSampler)
        is_in_order &= loader_pass.loader.batch_size is not None
        if not (record.is_scored and is_in_order and (record.draws_at or record.differs)):
            return
        place = record.draws_at
        if place is None or place in loader_pass.callers:  # A library's transform made the draw.
            place = self.batches.place_of(loader_pass)
        self.report(
            self.finding(
                False,
                "",
                place,
                saw=f"The data that is scored in the loop at {loader_pass.place} is changed at "
                "random while it is loaded.",
                why="Augmentation is for training. In evaluation it makes the score noisy, and "
                "measures the model on other inputs than those that it will meet.",
                fix="Give the `DataLoader` for evaluation a data set of its own, "
                "without the random transform.",
                still_holds=lambda: record.may_be_augmented,
            )
        )


def _survives_augmentation(label: Tensor) -> bool:
    """Whether this is a class, a number or a row of tokens. Masks and boxes move with an image."""
    if not is_dense(label):
        return False
    return label.shape[1:].numel() == 1 if label.is_floating_point() else label.ndim < 3


def _summary(tensors: list[Tensor]) -> str:
    """Sum up the values as text, in which NaN equals NaN."""
    return str([(magnitude(t), *map(magnitude, t.flatten()[:4])) for t in tensors])
