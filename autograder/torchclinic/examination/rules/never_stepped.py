"""The rule for `never-stepped`."""

from torchclinic.examination.observe.epochs import Epochs
from torchclinic.examination.observe.events import Crash, OptimizerInfo
from torchclinic.examination.observe.first_calls import FirstCalls
from torchclinic.examination.observe.gradients import Gradients, WeightRecord
from torchclinic.examination.observe.listener import Skipped
from torchclinic.examination.observe.scaling import Scaling
from torchclinic.examination.rule import Family, Rule
from torchclinic.words import count


class NeverStepped(Rule):
    """Gradients are computed, but the optimizer never steps.

    There is no error, and the loss stays where it began. It is a bug when the loop throws its
    gradients away again and again. It is only a doubt when the step may still come, as it does in a
    long accumulation, or when another optimizer is at work.
    """

    kind = "never-stepped"
    family = Family.LOOP
    lesson = "08"
    needs = ("loop",)

    def start(self) -> None:
        self.gradients, self.scaling = self.use(Gradients), self.use(Scaling)
        self.epochs, self.first_calls = self.use(Epochs), self.use(FirstCalls)

    def reset_look(self) -> None:
        self._has_crashed = False

    def crashed(self, crash: Crash) -> None:
        self._has_crashed = True

    def look_ended(self, program_ended: bool) -> None:
        records, infos = self.gradients.weights, self.gradients.optimizer_passes
        if not infos and self.gradients.in_training_mode:
            self._judge(None, list(records.values()), nothing_steps=True)
        stepped = {id(tensor) for info in infos if info.steps for tensor in info.tensors}
        for info in infos:
            if not info.steps:
                keys = [key for key in map(id, info.tensors) if key not in stepped]
                own = [records[key] for key in keys if key in records]
                self._judge(info, own, nothing_steps=not any(other.steps for other in infos))

    def _judge(
        self, info: OptimizerInfo | None, records: list[WeightRecord], nothing_steps: bool
    ) -> None:
        """Judge the weights of an optimizer that has not stepped, or of a loop that has none."""
        with_gradients = [record for record in records if record.last > record.first]
        if not with_gradients or any(record.has_moved for record in with_gradients):
            return
        record = with_gradients[0]
        passes = record.lost + record.waiting
        if len(passes) < 2 or any(each.for_input for each in passes):
            return  # The program wants the gradient of an input, as a saliency map does.
        if self._has_crashed and not record.lost:
            return  # The error came while the gradients for the first step were accumulating.
        if info and self.observer.shortened_epochs and record.times_lost <= self.epochs.epochs:
            raise Skipped("the shortened epochs may have ended before any accumulation was whole.")
        name = info.name if info else ""
        is_users = bool(info and (info.name or info.built))
        fault = f"{info.label} never steps" if info else "there is no optimizer"
        # In a GAN, the other network's loss also leaves gradients in these weights.
        keys = {id(each.tensor) for each in records}
        own = [each for each in passes if self.gradients.weights_reached[each.number] <= keys]
        last = (own or passes)[-1]
        step = f"{name or 'optimizer'}.step()"
        if self.scaling.scaler_name:
            step = f"{self.scaling.scaler_name}.step({name or 'optimizer'})"
        when = "after this line"
        if sum(each.place == last.place for each in record.lost) > record.times_lost > 0:
            when = "after the last pass of each accumulation, before the gradients are cleared"
        self.report(
            self.finding(
                nothing_steps and len(record.lost) > 1 and is_users,
                name,
                last.place,
                saw=f"`backward()` ran {count(len(passes), 'time')}, but {fault}, and the weights "
                "have not changed.",
                why="`backward()` only fills `.grad`. It is `step()` that changes the weights.",
                fix=f"Call `{step}` {when}. If the call is already "
                "there, check that it has its brackets, and that any `if` around it is ever true.",
                evidence=self.first_calls.evidence(None, last.place, info) if info else None,
                still_holds=lambda: not (info and info.steps) and not record.has_moved,
            )
        )
