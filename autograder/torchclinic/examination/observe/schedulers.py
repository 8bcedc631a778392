"""Follow each learning-rate scheduler: where it is made, when it steps, and what the rate does."""

from dataclasses import dataclass
from typing import Any
from weakref import ref

from torch import Tensor
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.epochs import Epochs, length_of
from torchclinic.examination.observe.events import FunctionCall, OptimizerInfo
from torchclinic.examination.observe.listener import Listener, after, before
from torchclinic.facts.places import Place, here, name_of, places_in, running

_MODULE = "torch.optim.lr_scheduler"
_WRAPPERS = ("SequentialLR", "ChainedScheduler")
_BASES = ("LRScheduler", "ReduceLROnPlateau", *_WRAPPERS)
_MAKING = [f"{_MODULE}:{name}.__init__" for name in (*_BASES, "OneCycleLR")]
STEPPING = [f"{_MODULE}:{name}.step" for name in (*_BASES, "CosineAnnealingWarmRestarts")]
# The settings that say how long a schedule is meant to be.
_SETTINGS = ("step_size", "gamma", "milestones", "T_max", "total_steps", "patience")
# At this share of the highest rate so far, a step no longer does anything useful.
NEGLIGIBLE = 1.001e-3
MOST_SCHEDULES = 32


@dataclass(eq=False)
class Schedule:
    """What one scheduler has done. This record keeps neither the scheduler nor any weight alive."""

    kind: str
    settings: dict[str, Any]
    optimizer: "ref[Optimizer]"
    optimizer_label: str
    weight_id: int  # of the optimizer's first weight
    made_at: Place | None
    first_epoch: int
    name: str = ""
    making_lines: tuple[Place, ...] = ()  # the user's lines that were running when it was made
    stepping_lines: tuple[Place, ...] = ()  # the user's lines that first stepped it, inmost first
    steps: int = 0
    steps_within_epochs: int = 0  # those that came in the same epoch as the step before
    epoch_of_last_step: int | None = None
    takes_an_epoch: bool = False  # whether `step` has been given an argument to use as the epoch
    falling_epochs: int = 0  # how often that argument was a fraction, and less than the last one
    last_epoch_given: float = 0.0
    optimizer_steps: int = 0
    steps_that_took_effect: int = 0  # the scheduler's steps before the optimizer's latest
    steps_by_a_successor: int = 0  # of another optimizer for the same weights, since that step
    epochs: int = 0  # passes over a DataLoader that the optimizer has stepped in
    batches_in_an_epoch: int | None = None
    backwards_in_a_step: int = 1
    rate: float = 0.0
    first_rate: float = 0.0
    highest_rate: float = 0.0
    base_rate: float = 0.0  # the rate that the schedule is meant to reach
    negligible_steps: int = 0

    @property
    def step_call(self) -> str:
        return f"`{self.name or 'scheduler'}.step()`"

    @property
    def stepped_at(self) -> Place | None:
        return self.stepping_lines[0] if self.stepping_lines else None

    @property
    def follows_every_step(self) -> bool:
        """Whether the scheduler steps as often as the optimizer, and not just once an epoch."""
        is_as_often = self.optimizer_steps >= 4 and self.steps >= 0.9 * self.optimizer_steps - 1
        return is_as_often and (self.steps_within_epochs > 1 or self.batches_in_an_epoch == 1)

    @property
    def steps_in_an_epoch(self) -> int | None:
        """The optimizer's steps in a whole epoch, even if the command has cut the epochs short."""
        batches = self.batches_in_an_epoch
        return max(batches // self.backwards_in_a_step, 1) if batches else None


class Schedulers(Listener):
    between_looks = True

    def start(self) -> None:
        self.epochs = self.use(Epochs)
        self.schedules: list[Schedule] = []
        # The schedule that the user's code has just stepped. Read it after a call of `STEPPING`.
        self.just_stepped: Schedule | None = None
        self._by_scheduler = WeakIdKeyDictionary()
        self._depth = 0  # A scheduler steps itself when it is made, and a wrapper steps its parts.
        self._backwards = 0

    @before(*_MAKING, *STEPPING)
    def entering(self, call: FunctionCall) -> None:
        self._depth += 1

    @after(*_MAKING)
    def made(self, call: FunctionCall) -> None:
        self._depth -= 1
        if not self._depth and not call.failed:
            schedule = self._add(call.args[0], here())
            if schedule:
                schedule.making_lines = places_in(running())
            if schedule and call.kwargs.get("steps_per_epoch"):
                schedule.settings["steps_per_epoch"] = call.kwargs["steps_per_epoch"]

    @after(*STEPPING)
    def stepped(self, call: FunctionCall) -> None:
        self._depth -= 1
        self.just_stepped, scheduler = None, call.args[0]
        if self._depth or call.failed:
            return
        if not (schedule := self._by_scheduler.get(scheduler) or self._add(scheduler, None)):
            return
        self.just_stepped = schedule
        schedule.steps += 1
        schedule.steps_within_epochs += schedule.epoch_of_last_step == self.epochs.epochs
        schedule.epoch_of_last_step = self.epochs.epochs
        if schedule.steps == 1:
            schedule.stepping_lines = places_in(running())
            schedule.name = name_of(running(), lambda value: value is scheduler)
        epoch = None if "patience" in schedule.settings else call.argument(1, "epoch")
        if epoch is not None:
            schedule.takes_an_epoch = True
            epoch = float(epoch.detach() if isinstance(epoch, Tensor) else epoch)
            schedule.falling_epochs += epoch < schedule.last_epoch_given and bool(epoch % 1)
            schedule.last_epoch_given = epoch

    def _add(self, scheduler: Any, place: Place | None) -> Schedule | None:
        optimizer = getattr(scheduler, "optimizer", None)
        if not isinstance(optimizer, Optimizer):
            return None
        info = self.observer.names.info_of(optimizer)
        settings = {name: vars(scheduler)[name] for name in _SETTINGS if name in vars(scheduler)}
        kind, epoch = type(scheduler).__name__, self.epochs.epochs
        schedule = Schedule(
            kind, settings, ref(optimizer), info.label, _weight_id(info), place, epoch
        )
        self._by_scheduler[scheduler] = schedule
        self.schedules = [*self.schedules[1 - MOST_SCHEDULES :], schedule]
        return schedule

    def before_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        backwards, self._backwards = self._backwards, self.observer.backwards
        for schedule in self.schedules:
            if _share_their_rates(schedule.optimizer(), optimizer):
                self._count_step(schedule, optimizer, self._backwards - backwards)
            elif schedule.steps > schedule.steps_that_took_effect:
                schedule.steps_by_a_successor += schedule.weight_id == _weight_id(info)

    def _count_step(self, schedule: Schedule, optimizer: Optimizer, backwards: int) -> None:
        schedule.optimizer_steps += 1
        schedule.steps_that_took_effect, schedule.steps_by_a_successor = schedule.steps, 0
        schedule.epochs = self.epochs.epochs - schedule.first_epoch
        if schedule.optimizer_steps == 2:
            schedule.backwards_in_a_step = max(backwards, 1)
        if schedule.optimizer_steps == 1 and (current := self.epochs.current):
            schedule.batches_in_an_epoch = (
                length_of(current.loader) if current.is_training else None
            )
        # The first and last groups stand for all of them, so that the cost of a step is constant.
        groups = optimizer.param_groups[0], optimizer.param_groups[-1]
        if not all(isinstance(group.get("lr"), float | int) for group in groups):
            return  # Reading a rate that is a tensor would make the GPU wait.
        schedule.rate = max(group["lr"] for group in groups)
        if schedule.optimizer_steps == 1:
            schedule.first_rate = schedule.rate
            schedule.base_rate = max(g.get("max_lr", g.get("initial_lr", 0.0)) for g in groups)
        schedule.highest_rate = max(schedule.highest_rate, schedule.rate)
        schedule.negligible_steps += schedule.rate < NEGLIGIBLE * schedule.highest_rate


def _share_their_rates(scheduled: Optimizer | None, stepping: Optimizer) -> bool:
    """Whether these are the same optimizer, or one wraps the other, as Accelerate's does."""
    if scheduled is None or not scheduled.param_groups or not stepping.param_groups:
        return False
    return scheduled.param_groups[0] is stepping.param_groups[0]


def _weight_id(info: OptimizerInfo) -> int:
    weights = info.param_groups[0]["params"] if info.param_groups else []
    return id(weights[0]) if weights else id(info)
