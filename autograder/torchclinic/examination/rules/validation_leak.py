"""The rule for `validation-leak`."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.batches import Batch, Batches
from torchclinic.examination.observe.deliveries import Deliveries
from torchclinic.examination.observe.epochs import LoaderPass
from torchclinic.examination.observe.events import Forward, FunctionCall, Model
from torchclinic.examination.observe.listener import Skipped, after
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.dataset_rows import Rows, contents_of, rows_of
from torchclinic.facts.places import Place, running, variables
from torchclinic.facts.tensors import is_dense, tensors_in

MOST_COMPARISONS = 4  # of each sort, since a loop may make new loaders in every epoch
MOST_TRAINING_ROWS, MOST_ROWS_OF_A_BATCH = 4096, 256
_HELD_OUT = re.compile(r"val|valid|validation|dev|holdout|heldout|(val|valid)(set|loader|data)")
_FOR_TESTING = re.compile(r"test(ing|set|loader|data)?")
_WHY = (
    "The model has already learned these rows, so the score is too good. It hides overfitting, and "
    "says little about new data."
)


@dataclass
class _Training:
    """What one model has been trained on."""

    loader_pass: LoaderPass | None = None
    sources: int = 0  # how many different data sets there have been
    mixes_loaders: bool = False  # whether two loaders have been read side by side
    # The hashes of the rows that came from no loader, by the call that they were given to.
    rows: dict[Forward, list[int | None]] = field(default_factory=dict)
    rows_read: int = 0
    latest: tuple[int, int] = (0, 0)  # the id of the latest batch's pass, and its number in it


class ValidationLeak(Rule):
    """The model is validated on rows that it was trained on.

    Validation scores are as good as training scores, and the model then does worse on new data. We
    compare the indices, storage and contents of the two data sets, or the batches if there is no
    DataLoader. Scoring the training set on purpose is fine, so data that lies wholly inside the
    training set is reported only if its variable is named like `val_loader` or `x_test`. The
    finding is a doubt if the two sets are the same, as in a quick trial. It is also a doubt if a
    row may be used in two ways. That is so if the sets have different settings, such as
    `train=True`, or if the model is trained on several data sets, as with pseudo-labels. Without a
    DataLoader, it is so if the model takes several tensors, such as a graph's nodes and edges.
    """

    kind = "validation-leak"
    family = Family.DATA
    lesson = "10"
    needs = ("loop",)
    between_looks = True

    def start(self) -> None:
        self.batches, self.deliveries = self.use(Batches), self.use(Deliveries)
        self.training = WeakIdKeyDictionary()  # by the module that is called
        self.compared_loaders: set[Hashable] = set()
        self.compared_batches: set[Hashable] = set()

    @after("torch.nn:Module.load_state_dict")
    def weights_loaded(self, call: FunctionCall) -> None:
        # In cross-validation, the loaded weights may come from another fold than the latest.
        for part in call.args[0].modules():
            if part in self.training and self.training[part].sources > 1:
                self.training[part] = _Training(sources=2)

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if (batch := self.batches.batch_of(forward, inputs)) is None:
            return
        if batch.is_training:
            self._note_training(self.training.setdefault(part, _Training()), batch, forward)
        elif training := self.training.get(part):
            if training.loader_pass and batch.loader_pass:
                has_one_source = training.sources == 1 and not training.mixes_loaders
                self._compare_loaders(training.loader_pass, batch.loader_pass, has_one_source)
            elif not training.loader_pass and not batch.loader_pass:
                is_only_input = len(tensors_in(inputs)) == 1
                self._compare_batch(training, batch.tensor, forward.place, is_only_input)

    def _note_training(self, training: _Training, batch: Batch, forward: Forward) -> None:
        if current := batch.loader_pass:
            # A pass that is not advancing was only peeked at, and is not where the batch came from.
            if current.is_training and training.latest == (id(current), current.batches - 1):
                old = training.loader_pass
                training.sources += not old or old.loader.dataset is not current.loader.dataset
                training.loader_pass = current
                last_two = {each.loader_pass for each in self.deliveries.in_look[-2:]}
                training.mixes_loaders |= sum(not each.is_finished for each in last_two) > 1
            training.latest = id(current), current.batches
        elif forward.closely and training.rows_read < MOST_TRAINING_ROWS:
            contents = contents_of(batch.tensor[:MOST_ROWS_OF_A_BATCH])
            training.rows_read += len(contents)
            training.rows[forward] = contents

    def _compare_loaders(
        self, trained: LoaderPass, evaluated: LoaderPass, has_one_source: bool
    ) -> None:
        loader = evaluated.loader
        indices = getattr(loader.sampler, "indices", None)
        key = id(trained.loader.dataset), id(loader.dataset), id(indices)
        if key in self.compared_loaders or len(self.compared_loaders) >= MOST_COMPARISONS:
            return
        self.compared_loaders.add(key)
        training_rows, rows = rows_of(trained.loader), rows_of(loader)
        if training_rows is None or rows is None:
            raise Skipped("we cannot tell which rows a stream or a custom sampler gives.")
        shared, compared, is_complete = _count_shared(training_rows, rows)
        if not shared:
            if not is_complete:
                raise Skipped("the data sets are large, so we compared only some of their rows.")
            return
        # The loader's own names count before its data set's, which may be the wrong data set.
        names = _names_of(lambda value: value is loader)
        if not _held_out_name(names):
            names += _names_of(lambda value: value is loader.dataset)
        name = _held_out_name(names)
        # Training scores come from the training set or a part of it, and plots from all the data.
        overlaps_partly = is_complete and shared < min(rows.total, training_rows.total) * 0.95
        if _is_named_for_training(names) or not (name or overlaps_partly):
            return
        differ_in_rows = rows.total != training_rows.total or overlaps_partly
        subject = f"`{name}`" if name else "the evaluated data"
        self.report(
            self.finding(
                differ_in_rows and has_one_source and rows.settings == training_rows.settings,
                name,
                self.batches.place_of(evaluated if rows.total >= training_rows.total else trained),
                saw=f"Of the {compared} rows that we compared in {subject}, {shared} are also in "
                "the training loader.",
                why=_WHY,
                fix="Split the data once, for example with `random_split`, before you copy or "
                "augment any rows. Then give each `DataLoader` only its own part.",
            )
        )

    def _compare_batch(
        self, training: _Training, tensor: Tensor, place: Place | None, is_only_input: bool
    ) -> None:
        storage = tensor.untyped_storage().data_ptr()
        key = place, tensor.shape
        if key in self.compared_batches or len(self.compared_batches) >= MOST_COMPARISONS:
            return
        self.compared_batches.add(key)
        contents = contents_of(tensor[:MOST_ROWS_OF_A_BATCH])
        # A call that has a graph need not be training, since validation may omit `no_grad`.
        trained = [key for call, keys in training.rows.items() if call.used for key in keys]
        shared = _count_in(trained, contents)
        if shared < 8 or shared <= _most_by_chance(contents, len(contents)):
            return

        def holds_the_batch(value: Any) -> bool:
            if not (type(value) is Tensor and is_dense(value)):
                return False
            has_storage = value.untyped_storage().data_ptr() == storage
            return has_storage and 0 <= tensor.data_ptr() - value.data_ptr() < value.nbytes

        same = _names_of(lambda value: value is tensor)
        name = _held_out_name(same or _names_of(holds_the_batch))
        if name and not _is_named_for_training(same):
            self.report(
                self.finding(
                    is_only_input and any(map(_HELD_OUT.fullmatch, _words(name))),
                    name,
                    place,
                    saw=f"Of the {len(contents)} rows that we compared in `{name}`, {shared} were "
                    "also in the model's training batches.",
                    why=_WHY,
                    fix=f"Split the data once, and train only on rows that are not in `{name}`.",
                )
            )


def _count_shared(training: Rows, evaluated: Rows) -> tuple[int, int, bool]:
    """Count the evaluated rows that are training rows too, unless chance could explain them.

    Also return how many rows were compared, and whether that was every row on both sides.
    """
    totals = training.total, evaluated.total
    if (shared := _count_in(training.places, evaluated.places)) > 1:
        compared = len(evaluated.places)
        return shared, compared, (len(training.places), compared) == totals
    shared, compared = _count_in(training.contents, evaluated.contents), len(evaluated.contents)
    part_read = len(training.contents) / max(1, training.total)
    by_chance = _most_by_chance(training.contents, compared, 0.05 * part_read)
    return shared * (shared > by_chance), compared, (len(training.contents), compared) == totals


def _most_by_chance(contents: Sequence[int | None], rows: int, margin: float = 0.05) -> float:
    """Data that repeats rows on one side of a split will repeat rows across the split as well."""
    counts = Counter(key for key in contents if key is not None)
    repeated = sum(count for count in counts.values() if count > 1) / max(1, counts.total())
    return max(3, rows * (margin + 5 * repeated))


def _count_in(training: Sequence[Hashable], evaluated: Sequence[Hashable]) -> int:
    known = set(training) - {None}
    return sum(key in known for key in evaluated)


def _names_of(is_wanted: Callable[[Any], bool]) -> list[str]:
    return [name for name, value in variables(running()) if is_wanted(value)]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)]


def _is_named_for_training(names: list[str]) -> bool:
    return any(word.startswith("train") for name in names for word in _words(name))


def _held_out_name(names: list[str]) -> str:
    for pattern in (_HELD_OUT, _FOR_TESTING):
        for name in names:
            if any(map(pattern.fullmatch, _words(name))):
                return name
    return ""
