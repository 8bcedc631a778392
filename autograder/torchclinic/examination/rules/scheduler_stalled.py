"""The rule for `scheduler-stalled`."""

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.schedulers import Schedule, Schedulers
from torchclinic.examination.rule import Family, Rule
from torchclinic.words import count

FEWEST_STEPS = 10
_COUNTS_CALLS = "A scheduler moves one place along its schedule for each call of its `step()`."


class SchedulerStalled(Rule):
    """A scheduler does not move the learning rate along its schedule.

    The scheduler is never stepped, counts batches but is stepped once an epoch, is given the loss
    in place of an epoch, is made again in the loop, or belongs to an optimizer that has been
    replaced. There is no error. The rate stays where it began, which for a warm-up is close to
    zero. It is only a doubt when the schedule may have been meant for a longer run.
    """

    kind = "scheduler-stalled"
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
        schedules = self.schedulers.schedules
        for schedule in schedules:
            # The parts of a `SequentialLR` are made before it, and are stepped through it.
            peers = [other for other in schedules if other.optimizer is schedule.optimizer]
            finding = self._left_behind(schedule) or self._given_a_loss(schedule)
            if schedule is peers[-1]:
                finding = finding or self._made_again(peers)
            if schedule is peers[-1] and not any(other.steps_that_took_effect for other in peers):
                finding = finding or self._never_stepped(schedule)
            if finding := finding or self._stepped_too_rarely(schedule):
                self.report(finding)

    def _left_behind(self, schedule: Schedule) -> Finding | None:
        idle_steps = schedule.steps - schedule.steps_that_took_effect
        if idle_steps < 3 or schedule.steps_by_a_successor < 2:
            return None
        # A loop may step the schedulers of all its phases, including those that are over.
        if any(
            other.weight_id == schedule.weight_id and other.optimizer is not schedule.optimizer
            for other in self.schedulers.schedules
            if other.steps_that_took_effect
        ):
            return None
        return self.finding(
            not schedule.optimizer_steps,
            schedule.name,
            schedule.made_at or schedule.stepped_at,
            saw=f"This `{schedule.kind}` sets the rate of an optimizer that is not in use. Another "
            "optimizer trains the same weights.",
            why="A scheduler keeps the optimizer that it was given, even if that name is reused.",
            fix=f"Make the `{schedule.kind}` after the last line that makes "
            f"{schedule.optimizer_label}.",
        )

    def _made_again(self, peers: list[Schedule]) -> Finding | None:
        last = peers[-1]
        remade = [each for each in peers if each.made_at == last.made_at and each.optimizer_steps]
        rates = {rate for each in remade for rate in (each.first_rate, each.rate)}
        if len(remade) < 3 or len(rates) > 1 or any(each.steps > 1 for each in remade):
            return None
        return self.finding(
            False,
            last.name,
            last.made_at,
            saw=f"This line makes a new `{last.kind}` for the same optimizer again and again, and "
            "the learning rate never changes.",
            why="Each new scheduler starts at the beginning of its schedule.",
            fix=f"Make the `{last.kind}` once, before the loop.",
        )

    def _given_a_loss(self, schedule: Schedule) -> Finding | None:
        if schedule.falling_epochs < 2 or 4 * schedule.falling_epochs < schedule.steps:
            return None
        return self.finding(
            True,
            schedule.name,
            schedule.stepped_at,
            saw=f"This `{schedule.kind}` is given {schedule.last_epoch_given:.3f}, and takes that "
            "for the number of the epoch.",
            why="Only `ReduceLROnPlateau` takes a loss or a score. Any other scheduler jumps to "
            "the epoch that it is given.",
            fix=f"Call {schedule.step_call} with no argument.",
        )

    def _never_stepped(self, schedule: Schedule) -> Finding | None:
        if schedule.optimizer_steps < FEWEST_STEPS or schedule.highest_rate != schedule.rate:
            return None
        if schedule.rate != schedule.first_rate or schedule.kind == "SWALR":
            return None  # The user sets the rate by hand, or the schedule is for a later phase.
        is_stuck_low = schedule.rate <= schedule.base_rate / 10 and schedule.base_rate > 0
        ended_without_a_loader = self._program_ended and not schedule.epochs and not schedule.steps
        if schedule.epochs < (2 if self._program_ended else 3) and not ended_without_a_loader:
            return None
        stepped = "stepped only after training" if schedule.steps else "never stepped"
        counts_batches = is_stuck_low or "total_steps" in schedule.settings
        when = "after each step of the optimizer" if counts_batches else "at the end of each epoch"
        call = "`scheduler.step(loss)`" if "patience" in schedule.settings else schedule.step_call
        return self.finding(
            # In short epochs, a call that is made every few hundred batches is never reached.
            is_stuck_low and not self.observer.shortened_epochs,
            schedule.name,
            schedule.stepped_at or schedule.made_at,
            saw=f"This `{schedule.kind}` is {stepped}, so the learning rate stayed at "
            f"{schedule.rate:.1e} for {count(schedule.optimizer_steps, 'step')}.",
            why=_COUNTS_CALLS,
            fix=f"Call {call} {when}.",
        )

    def _stepped_too_rarely(self, schedule: Schedule) -> Finding | None:
        steps, settings = schedule.steps, schedule.settings
        if steps < 2 or schedule.optimizer_steps < 3 * steps or schedule.takes_an_epoch:
            return None
        length = settings.get("total_steps") or settings.get("T_max")
        whole_run = schedule.epochs * (schedule.steps_in_an_epoch or 0) or schedule.optimizer_steps
        fits_the_run = self._program_ended and length == whole_run
        # A schedule that counts batches is right to skip steps, if each batch takes several.
        steps_per_epoch = settings.get("steps_per_epoch", 1)
        if schedule.epochs:  # A loop over two phases also steps the scheduler after validation.
            goes_by_epochs = steps <= 2 * schedule.epochs
        else:
            goes_by_epochs = schedule.optimizer_steps >= steps * (steps_per_epoch - 1)
        is_complete = length is not None and steps >= 0.9 * length
        is_settled = (fits_the_run or steps_per_epoch > 1) and goes_by_epochs and not is_complete
        is_warming_up = schedule.first_rate < schedule.rate == schedule.highest_rate
        is_far_too_low = is_warming_up and schedule.rate < schedule.base_rate / 5
        if not is_settled and not (self._program_ended and is_far_too_low):
            return None
        effect = f"Its schedule is {count(length, 'step')} long." if length else ""
        return self.finding(
            is_settled,
            schedule.name,
            schedule.stepped_at,
            saw=f"This `{schedule.kind}` was stepped {count(steps, 'time')} in "
            f"{count(schedule.optimizer_steps, 'step')} of {schedule.optimizer_label}. "
            + (effect or f"The learning rate has warmed up only to {schedule.rate:.1e}."),
            why=_COUNTS_CALLS,
            fix=f"Move {schedule.step_call} to straight after the optimizer's `step()`.",
        )
