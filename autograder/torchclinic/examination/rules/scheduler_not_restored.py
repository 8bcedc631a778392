"""The rule for `scheduler-not-restored`."""

import math
from dataclasses import dataclass
from typing import Any

from torch.optim import lr_scheduler
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.events import FunctionCall
from torchclinic.examination.observe.listener import after
from torchclinic.examination.observe.schedulers import STEPPING, Schedule, Schedulers
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, here

# These compute each rate from the last one alone, so the optimizer's state is all that they need.
_WITHOUT_POSITION = (lr_scheduler.ExponentialLR, lr_scheduler.ReduceLROnPlateau)
_LOADING = [
    f"torch.optim.lr_scheduler:{name}.load_state_dict"
    for name in ("LRScheduler", "LambdaLR", "MultiplicativeLR", "SequentialLR")
]


@dataclass
class _Resumption:
    """The loading of an optimizer's state that was saved while a scheduler was at work."""

    place: Place | None
    step: int
    rate: float
    initial_rate: float
    earlier_schedules: list[Schedule]


class SchedulerNotRestored(Rule):
    """Training resumes from a checkpoint, but its scheduler starts again from the beginning.

    There is no error. After resuming, the learning rate jumps, warms up again, or decays later than
    it should, so the run differs from one that was never interrupted. It is only a doubt when a
    new schedule may be what you want.
    """

    kind = "scheduler-not-restored"
    family = Family.LOOP
    lesson = "01"
    needs = ("loop",)
    between_looks = True

    def start(self) -> None:
        self.schedulers = self.use(Schedulers)
        self._resumptions = WeakIdKeyDictionary()  # by the optimizer
        self._restored = WeakIdKeyDictionary()  # by the scheduler

    @after(*_LOADING)
    def scheduler_loaded(self, call: FunctionCall) -> None:
        self._restored[call.args[0]] = True

    @after("torch.optim:Optimizer.load_state_dict")
    def optimizer_loaded(self, call: FunctionCall) -> None:
        optimizer = call.args[0]
        if call.failed or "initial_lr" not in (group := optimizer.param_groups[0]):
            return
        rate, initial_rate = float(group["lr"]), float(group["initial_lr"])
        if optimizer.state or rate != initial_rate:
            steps, schedules = self.observer.steps, list(self.schedulers.schedules)
            self._resumptions[optimizer] = _Resumption(here(), steps, rate, initial_rate, schedules)

    @after(*STEPPING)
    def scheduler_stepped(self, call: FunctionCall) -> None:
        scheduler, schedule = call.args[0], self.schedulers.just_stepped
        if not schedule or not self._resumptions:
            return
        resumption = self._resumptions.pop(scheduler.optimizer, None)
        # A loop may wind the scheduler forward by hand before it trains.
        if resumption and self.observer.steps > resumption.step:
            is_at_its_start = getattr(scheduler, "last_epoch", None) == 1
            if is_at_its_start and not schedule.takes_an_epoch and scheduler not in self._restored:
                self._judge(scheduler, schedule, resumption)

    def _judge(self, scheduler: Any, schedule: Schedule, resumption: _Resumption) -> None:
        group = scheduler.optimizer.param_groups[0]
        if isinstance(scheduler, _WITHOUT_POSITION) or schedule.settings.get("step_size") == 1:
            return
        if float(group.get("initial_lr", 0)) != resumption.initial_rate:
            return  # The user has set up a new schedule.
        is_custom = isinstance(scheduler, lr_scheduler.LambdaLR | lr_scheduler.MultiplicativeLR)
        if is_custom and math.isclose(float(group["lr"]), resumption.rate, rel_tol=0.1):
            return  # The user's function may know where the run stands.
        # A `StepLR` carries on correctly if the checkpoint was saved just as it decayed.
        is_bug = (
            schedule in resumption.earlier_schedules
            and resumption.rate != resumption.initial_rate
            and not isinstance(scheduler, lr_scheduler.StepLR)
        )
        name = schedule.name or "scheduler"
        self.report(
            self.finding(
                is_bug,
                schedule.name,
                resumption.place,
                saw=f"This line restores {schedule.optimizer_label} from the middle of a schedule, "
                f"but its `{schedule.kind}` starts again from the beginning.",
                why="A scheduler keeps its own count of steps, which is not part of the "
                "optimizer's state.",
                fix=f"Save `{name}.state_dict()` in the checkpoint too. Make the scheduler before "
                f"this line, and call `{name}.load_state_dict(...)` after this line.",
            )
        )
