"""The rule for `scheduler-too-fast`."""

import ast
import linecache

from torch.optim.lr_scheduler import OneCycleLR

from torchclinic.examination.observe.events import Crash
from torchclinic.examination.observe.schedulers import Schedule, Schedulers
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.words import count

FEWEST_WASTED_STEPS = 10


class SchedulerTooFast(Rule):
    """A scheduler that counts epochs is stepped after every batch.

    Usually there is no error. The loss falls for a few batches and then stays flat, because the
    learning rate has shrunk to almost nothing. A cosine schedule swings up and down instead, and
    `OneCycleLR` raises an error at its end. It is only a doubt when the settings could have been
    meant for batches.
    """

    kind = "scheduler-too-fast"
    family = Family.LOOP
    lesson = "08"
    needs = ("loop",)
    between_looks = True

    def start(self) -> None:
        self.schedulers = self.use(Schedulers)
        self._program_ended = False

    def look_ended(self, program_ended: bool) -> None:
        self._program_ended = program_ended

    def run_ended(self) -> None:
        for schedule in self.schedulers.schedules:
            if not schedule.follows_every_step or schedule.takes_an_epoch:
                continue
            swing = _swing(schedule, self._program_ended)
            verdicts = filter(None, (_collapse(schedule), _early_decay(schedule), swing))
            if verdict := max(verdicts, key=lambda verdict: verdict[0], default=None):
                self._report(schedule, *verdict)

    def crashed(self, crash: Crash) -> None:
        scheduler = crash.inside.get("get_lr", {}).get("self")
        if isinstance(scheduler, OneCycleLR) and scheduler.last_epoch > scheduler.total_steps:
            self.report(
                self.finding(
                    True,
                    "",
                    crash.place,
                    saw=f"This `OneCycleLR` is {count(scheduler.total_steps, 'step')} long, and is "
                    "being stepped past its end.",
                    why="`total_steps`, or `epochs` times `steps_per_epoch`, must cover every call "
                    "of the scheduler's `step()`.",
                    fix="Set `total_steps` to the number of epochs times the number of steps in an "
                    "epoch, and step the scheduler once after each step of the optimizer.",
                )
            )

    def _report(self, schedule: Schedule, is_bug: bool, effect: str) -> None:
        self.report(
            self.finding(
                is_bug,
                schedule.name,
                schedule.stepped_at,
                saw=f"This `{schedule.kind}` is stepped after every step of "
                f"{schedule.optimizer_label}. {effect}",
                why="A scheduler counts the calls of its `step()`, and knows nothing of epochs.",
                fix=f"Move {schedule.step_call} out of the loop over batches, to the end of each "
                "epoch. If you mean to step it this often, give it settings that count steps.",
            )
        )


def _collapse(schedule: Schedule) -> tuple[bool, str] | None:
    """Judge a run that took most of its steps at a negligible rate."""
    wasted, steps = schedule.negligible_steps, schedule.optimizer_steps
    if wasted < FEWEST_WASTED_STEPS or 2 * wasted < steps:
        return None
    # If each step is an epoch, the rate may have been lowered because training has converged.
    has_batches = (schedule.steps_in_an_epoch or _loops_of(schedule)) > 1
    if not has_batches and "patience" in schedule.settings:
        return None
    return has_batches, (
        f"The learning rate fell from {schedule.highest_rate:.1e} to {schedule.rate:.1e}, and "
        f"{wasted:,} of {steps:,} steps had a thousandth of the highest rate or less."
    )


def _early_decay(schedule: Schedule) -> tuple[bool, str] | None:
    """Judge a schedule by where it stands after one whole epoch, which we may not have run."""
    steps, settings = schedule.steps_in_an_epoch, schedule.settings
    if not steps or steps < 2 or schedule.epochs < 2:
        return None
    if schedule.kind == "StepLR":
        decays = steps // settings["step_size"]
    elif schedule.kind == "MultiStepLR":
        decays = sum(times for step, times in settings["milestones"].items() if step < steps / 2)
    elif schedule.kind == "ExponentialLR":
        decays = steps
    elif settings.get("patience", steps) < steps and schedule.rate < schedule.highest_rate:
        return False, "It has lowered the learning rate because of the noise between batches."
    else:
        return None
    factor = min(settings["gamma"], 1) ** decays
    if factor >= 0.09:
        return None
    return factor < 0.011, (
        f"An epoch has {count(steps, 'step')}, so the learning rate is multiplied by "
        f"{factor:.1e} before the first epoch ends."
    )


def _swing(schedule: Schedule, program_ended: bool) -> tuple[bool, str] | None:
    """Judge a cosine schedule that runs past its end, after which the rate climbs again."""
    length, steps = schedule.settings.get("T_max"), schedule.steps_in_an_epoch
    if not length or schedule.kind != "CosineAnnealingLR":
        return None
    if program_ended and schedule.steps <= length + 1:
        return None  # The run was as long as its schedule, which may be less than an epoch.
    if steps is None:
        swings = schedule.steps > 3 * length and _loops_of(schedule) > 1
    else:
        # A length of a whole number of epochs shows that the user was counting steps.
        is_short = length < steps or (schedule.steps > 2 * length and length % steps > 0)
        swings = steps > 1 and is_short
    if not swings:
        return None
    return length == schedule.epochs, (
        f"With `T_max={length}` the learning rate reaches its lowest value after "
        f"{count(length, 'step')}, and then swings up and down."
    )


def _loops_of(schedule: Schedule) -> int:
    """Count the loops that step one scheduler. A loop over seeds makes a new one each time."""
    stepping = {loop for line in schedule.stepping_lines for loop in _loops_around(line)}
    return len(stepping.difference(*map(_loops_around, schedule.making_lines)))


def _loops_around(place: Place) -> set[Place]:
    try:
        tree = ast.parse("".join(linecache.getlines(place.file)))
    except SyntaxError:  # A notebook's cell may hold magics.
        return set()
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While))
    around = (loop for loop in loops if loop.lineno < place.line <= (loop.end_lineno or 0))
    return {Place(place.file, loop.lineno) for loop in around}
