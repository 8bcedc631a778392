"""The rule for `state-not-copied`."""

import dis
from dataclasses import dataclass
from weakref import ref

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.events import FunctionCall, OptimizerInfo
from torchclinic.examination.observe.listener import after, before
from torchclinic.examination.observe.survey import trainable
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, here, places_in, running, variables
from torchclinic.facts.tensors import is_dense, tensors_in
from torchclinic.torch_internals import writes_to
from torchclinic.words import count

_WHY = (
    "`state_dict()` returns the model's own tensors, and not copies of them. Every step changes "
    "those tensors, so the dictionary always holds the latest weights."
)
_FIX = "Keep `copy.deepcopy(model.state_dict())`, which copies the tensors too."
MOST_OPTIMIZERS = 32


@dataclass(eq=False)
class _Snapshot:
    """One call of `state_dict()`. One trainable tensor of the result stands for all of them."""

    place: Place | None
    model: "ref[nn.Module]"
    tensor: "ref[Tensor]"
    step: int
    writes: int
    is_retaken: bool = False  # whether this line has taken a snapshot of the model before
    line_keeps_them: bool = False  # whether such a snapshot was still held after further training
    was_used: bool = False  # whether it has been saved or loaded

    @property
    def has_changed(self) -> bool:
        return (tensor := self.tensor()) is not None and writes_to(tensor) != self.writes


class StateNotCopied(Rule):
    """The weights that were kept for later go on changing with the model.

    `best = model.state_dict()` and `best_model = model` copy nothing. There is no error, but the
    "best" model that you restore or save scores exactly as the last epoch did. It is a bug once
    such weights are loaded back or saved. Until then it is a doubt, if their name says "best".
    Saving is also only a doubt for a state that is taken just once and is not named "best", because
    that state may be meant to follow the model.
    """

    kind = "state-not-copied"
    family = Family.STATE
    lesson = "04"
    needs = ("loop",)
    between_looks = True

    def start(self) -> None:
        self._by_tensor = WeakIdKeyDictionary()
        self._by_model = WeakIdKeyDictionary()  # the latest snapshot from each line, oldest first
        self._first_names = WeakIdKeyDictionary()  # what a model was called at an optimizer's start
        # By the id of an optimizer's record: the ids of its weights, and its latest step.
        self._stepped: dict[int, tuple[frozenset[int], int]] = {}

    @after("torch.nn:Module.state_dict")
    def state_taken(self, call: FunctionCall) -> None:
        if call.failed or len(call.args) > 1 or call.kwargs:
            return  # A module is asking one of its parts.
        model = call.args[0]
        weight = next((w for w in model.parameters() if w.requires_grad and is_dense(w)), None)
        if weight is None or not isinstance(call.result, dict):
            return
        tensors = filter(is_dense, call.result.values())
        tensor = next((t for t in tensors if t.data_ptr() == weight.data_ptr()), None)
        if tensor is None or tensor.is_inference():
            return
        snapshot = _Snapshot(
            here(), ref(model), ref(tensor), self.observer.steps, writes_to(tensor)
        )
        lines = self._by_model.setdefault(model, {})
        if earlier := lines.pop(snapshot.place, None):
            snapshot.is_retaken = True
            snapshot.line_keeps_them = earlier.line_keeps_them or self._was_kept(earlier)
        self._by_tensor[tensor] = lines[snapshot.place] = snapshot

    def _was_kept(self, snapshot: _Snapshot) -> bool:
        is_older = snapshot.step < self.observer.steps
        return is_older and snapshot.has_changed and not snapshot.was_used

    def _is_outdated(self, snapshot: _Snapshot) -> bool:
        """Whether training has gone on since the snapshot, in a way that the user may not expect.

        The state of a model that no optimizer steps, such as a federated server or a moving
        average, is often changed in place on purpose.
        """
        if snapshot.step == self.observer.steps:
            return False
        if (model := snapshot.model()) is None or _says_best(snapshot.place):
            return True
        own = set(map(id, model.parameters()))
        return any(
            step > snapshot.step and not own.isdisjoint(held)
            for held, step in self._stepped.values()
        )

    @before("torch.nn:Module.load_state_dict")
    def loading(self, call: FunctionCall) -> None:
        model, tensors = call.args[0], tensors_in(call.argument(1, "state_dict"))
        snapshots = self._snapshots_among(tensors)
        lines = self._by_model.get(model)
        if not lines or not _are_its_own(tensors, model):
            self._judge_use(snapshots, "loaded")
            return
        # After `detach()` the tensors are new objects, which still share the model's memory.
        snapshot = snapshots[0] if snapshots else list(lines.values())[-1]
        is_idle_load = snapshot.line_keeps_them and not snapshot.has_changed
        if self._is_outdated(snapshot) or is_idle_load:
            saw = f"This state is loaded back at {here()}, but that changes nothing, because it "
            saw += "shares its memory with the model."
            self.report(self.finding(True, "", snapshot.place, saw=saw, why=_WHY, fix=_FIX))
        snapshot.was_used = True

    @before("torch:save")
    def saving(self, call: FunctionCall) -> None:
        self._judge_use(self._snapshots_among(tensors_in(call.argument(0, "obj"))), "saved")

    def _snapshots_among(self, tensors: list[Tensor]) -> list[_Snapshot]:
        return [self._by_tensor[tensor] for tensor in tensors if tensor in self._by_tensor]

    def _judge_use(self, snapshots: list[_Snapshot], verb: str) -> None:
        for snapshot in snapshots:
            steps = self.observer.steps - snapshot.step
            if snapshot.has_changed and self._is_outdated(snapshot):
                saw = f"This state is {verb} at {here()}, {count(steps, 'step')} later. By then it "
                saw += "holds the model's latest weights."
                # A state that is taken only once may be meant as a live view of the model.
                is_bug = snapshot.is_retaken or _says_best(snapshot.place)
                self.report(self.finding(is_bug, "", snapshot.place, saw=saw, why=_WHY, fix=_FIX))
            snapshot.was_used = True

    def run_ended(self) -> None:
        """Report a best state that has changed, since the run may have stopped before its use."""
        for lines in list(self._by_model.values()):
            for snapshot in lines.values():
                is_kept = snapshot.line_keeps_them or self._was_kept(snapshot)
                if is_kept and not snapshot.was_used and _says_best(snapshot.place):
                    saw = "The state that this line keeps has changed with later steps."
                    self.report(
                        self.finding(False, "", snapshot.place, saw=saw, why=_WHY, fix=_FIX)
                    )

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        held, _ = self._stepped.pop(id(info), (frozenset[int](), 0))
        is_due = not info.steps & (info.steps - 1)  # after steps 1, 2, 4, 8 and so on
        if is_due or not held:
            held = frozenset(map(id, info.tensors))
        if is_due:
            self._look_for_second_name(info)
        self._stepped[id(info)] = held, self.observer.steps
        if len(self._stepped) > MOST_OPTIMIZERS:
            del self._stepped[next(iter(self._stepped))]

    def _look_for_second_name(self, info: OptimizerInfo) -> None:
        names = {
            name: value
            for name, value in variables(running())
            if "best" in name.lower() and issubclass(type(value), nn.Module)
        }
        first_names = self._first_names.setdefault(info, set(names))
        for name in names.keys() - first_names:
            if not set(map(id, info.tensors)).isdisjoint(map(id, trainable(names[name]))):
                self.report(
                    self.finding(
                        False,
                        name,
                        _line_that_sets(name),
                        saw=f"`{name}` is the very model that {info.label} goes on training.",
                        why="An assignment gives the model a second name, and copies nothing.",
                        fix=f"Write `{name} = copy.deepcopy(model)`.",
                    )
                )


def _are_its_own(tensors: list[Tensor], model: nn.Module) -> bool:
    """Whether the tensors share their memory with every trainable weight of the model."""
    addresses = {tensor.data_ptr() for tensor in tensors if is_dense(tensor)}
    weights = trainable(model)
    return bool(weights) and all(is_dense(w) and w.data_ptr() in addresses for w in weights)


def _says_best(place: Place | None) -> bool:
    return place is not None and "best" in place.code.partition("=")[0].lower()


def _line_that_sets(name: str) -> Place | None:
    """Return the last line that assigns to `name`, in the user's functions that are running."""
    files = {place.file for place in places_in(running())}
    for frame, _ in running():
        if frame.f_code.co_filename in files:
            lines = [
                step.positions.lineno
                for step in dis.get_instructions(frame.f_code)
                if step.opname.startswith("STORE") and step.argval == name.rpartition(".")[2]
                if step.positions and step.positions.lineno
            ]
            if lines:
                return Place(frame.f_code.co_filename, max(lines))
    return None
