"""Watch a training loop: closely at its start and whenever it does something new, else lightly."""

import sys
from collections.abc import Collection, Hashable
from contextlib import ExitStack
from types import TracebackType
from typing import Any, get_args

from torchclinic import devices, display, torch_internals
from torchclinic.devices import nested_gpu_scopes
from torchclinic.examination.finding import Findings
from torchclinic.examination.observe import hooks
from torchclinic.examination.observe.crash import explain_error
from torchclinic.examination.observe.epochs import Epochs
from torchclinic.examination.observe.events import Forward, Ingredient, OptimizerInfo
from torchclinic.examination.observe.names import living_optimizers
from torchclinic.examination.observe.observer import Observer
from torchclinic.examination.observe.replays import Replays
from torchclinic.examination.observe.samples import Samples
from torchclinic.examination.observe.survey import Surveyor
from torchclinic.examination.report import Reached, Report
from torchclinic.examination.rules import all_rules
from torchclinic.examination.run.conclude import conclude
from torchclinic.facts.tensors import shape_of, tensors_in

STEPS_IN_A_LOOK = 30
# A look also ends after this many calls of a model with no step, or after the second number of
# calls if all it has seen is evaluation.
CALLS_IN_A_LOOK, EVALUATIONS_IN_A_LOOK = 500, 10
MOST_LOOKS = 16
# Only this many looks are begun for a new batch size, because some loops never repeat a size.
MOST_LOOKS_FOR_SIZES = 3


class LoopObserver(Observer):
    """An observer with every rule, which decides for itself when to look closely."""

    def __init__(
        self,
        ignore: Collection[str],
        *,
        runs_eagerly: bool,
        warns_early: bool,
        records_figures: bool = False,
    ) -> None:
        super().__init__(get_args(Ingredient), runs_eagerly, records_figures)
        self.ignore, self.warns_early = ignore, warns_early
        self.epochs, self.samples = self.tracker(Epochs), self.tracker(Samples)
        self.add(Surveyor)
        for rule in all_rules().values():
            self.add(rule)
        self._seen: set[Hashable] = set()
        self._looks = self._looks_for_sizes = self._first_step = self._calls = self._gpus = 0
        self._only_evaluating = False
        self._undo = ExitStack()

    def start(self) -> None:
        with self.findings.catching_failures("this run"):
            self._undo.enter_context(self.observing())
            self._earlier_modes = torch_internals.function_modes()
            self.begin_look()

    def stop(self) -> None:
        self._undo.close()

    def model_starting(self, forward: Forward, inputs: Any) -> None:
        self._note_gpus()
        manner = forward.place, forward.training, forward.with_graph
        shapes = [shape_of(tensor) for tensor in tensors_in(inputs)[:1]]
        has_new_size = self._is_new((manner, shapes[0][:1] if shapes and shapes[0] else None))
        if self._is_new(manner):
            self._calls = 0
            self.begin_look()
        elif has_new_size and not self.closely and self._looks_for_sizes < MOST_LOOKS_FOR_SIZES:
            self._looks_for_sizes += 1
            self.begin_look()
        self._calls += 1
        self._only_evaluating &= not forward.training and not forward.with_graph
        most_calls = EVALUATIONS_IN_A_LOOK if self._only_evaluating else CALLS_IN_A_LOOK
        if self.closely and self._calls > most_calls and not self.stepping:
            self._end_look_and_warn()

    def step_starting(self, info: OptimizerInfo) -> None:
        self._note_gpus()
        without_gradient = frozenset(t.grad is None for t in info.tensors if t.requires_grad)
        if self._is_new((info.stepped_at, info.built, without_gradient)):
            self.begin_look()

    def step_finished(self) -> None:
        self._calls = 0
        if self.closely and self.steps - self._first_step >= STEPS_IN_A_LOOK and not self.layers:
            self._end_look_and_warn()

    def _is_new(self, behaviour: Hashable) -> bool:
        if behaviour in self._seen or len(self._seen) >= 1000:
            return False
        self._seen.add(behaviour)
        return True

    def _note_gpus(self) -> None:
        self._gpus = max(self._gpus, _simulated_gpus())

    def begin_look(self) -> None:
        # A mode that the user has entered since we started would, on exit, pop ours in its place.
        added = [m for m in torch_internals.function_modes() if m not in self._earlier_modes]
        is_blocked = any(not type(mode).__module__.startswith("torchclinic.") for mode in added)
        if self.closely or is_blocked or self._looks >= MOST_LOOKS:
            return
        self._looks += 1
        self._first_step, self._calls, self._only_evaluating = self.steps, 0, True
        self.look_closely(True)
        with self.paused():
            for optimizer in living_optimizers():
                self.tell("optimizer_met", self.names.info_of(optimizer), optimizer)

    def _end_look_and_warn(self) -> None:
        self.look_closely(False)
        self.tell("look_ended", False, closely=True)
        self.tell("reset_look")
        # Nobody should wait hours for a run to end, only to learn that it was in vain.
        findings = conclude(self.findings, self.ignore).findings if self.warns_early else []
        if bug := next((finding for finding in findings if finding.level == "bug"), None):
            self.warns_early = False
            first = f"{bug.kind}, at {bug.where}".removesuffix(", at ")
            message = f"Torch Clinic has found a bug: {first}. Its report follows the run."
            print(message, file=sys.stderr)

    def wind_up(self, error: BaseException | None, *, program_ended: bool) -> str:
        """Give the rules their last events. Return the traceback of the error, if there was one.

        `program_ended` is false if the run was stopped before it had done all that it meant to.
        """
        traceback = ""
        with self.paused(), ExitStack() as undo:
            was_looking = self.closely
            self.look_closely(False)
            if self._gpus > _simulated_gpus():  # Their tensors would now pass for the CPU's.
                undo.enter_context(devices.gpus(self._gpus, quiet=True))
            # A program may catch its own crash, and then exit or carry on without training.
            if not isinstance(error, Exception) and (not program_ended or not self.steps):
                error = self.caught or error
            if isinstance(error, Exception):
                traceback = explain_error(self, error)
            self.tell("look_ended", program_ended and error is None, closely=was_looking)
            if not isinstance(error, KeyboardInterrupt):
                self.samples.run_experiments()
                self.tracker(Replays).run_experiments()
            self.tell("run_ended")
            self.tell("reset_look")
            self.caught = None
        return traceback

    @property
    def reached(self) -> Reached:
        epochs, validation = self.epochs.epochs, self.epochs.has_validated
        return Reached(self.steps, epochs, validation, backward_passes=self.backwards)


class Watch:
    """The context manager that `clinic.watch()` returns. It may be entered again, and nested."""

    def __init__(self, ignore: Collection[str]) -> None:
        self._ignore = ignore
        self._blocks: list[_Block] = []

    def __enter__(self) -> Report:
        self._blocks.append(_Block(self._ignore))
        return self._blocks[-1].report

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        report = self._blocks.pop().finish(error)
        if display.in_notebook():
            report.show_in_notebook()
        else:
            print(report, file=sys.stderr)


class _Block:
    """One `with` block. Inside another watch it shares that observer, so that both see the run."""

    def __init__(self, ignore: Collection[str]) -> None:
        self.ignore, self.report, self.findings = ignore, Report(), Findings()
        outer = hooks.active_observer()
        self.is_nested = isinstance(outer, LoopObserver)
        if isinstance(outer, LoopObserver):
            self.observer = outer
            outer.findings.subscribers.append(self.findings)
            outer.begin_look()
        else:
            self.observer = LoopObserver(
                ignore, runs_eagerly=False, warns_early=True, records_figures=display.in_notebook()
            )
            self.findings = self.observer.findings
            self.observer.start()
        self.before = self.observer.reached

    def finish(self, error: BaseException | None) -> Report:
        observer = self.observer
        try:
            traceback = observer.wind_up(error, program_ended=error is None)
        finally:
            if self.is_nested:
                observer.findings.subscribers.remove(self.findings)
                observer.begin_look()
            else:
                observer.stop()
        now = observer.reached
        steps, epochs = now.steps - self.before.steps, now.epochs - self.before.epochs
        passes = now.backward_passes - self.before.backward_passes
        if not steps and not passes and not self.findings.obstacles:
            self.findings.skip(NO_TRAINING, is_obstacle=True)
        vars(self.report).update(vars(conclude(self.findings, self.ignore, traceback)))
        self.report.reached = Reached(steps, epochs, now.validation, backward_passes=passes)
        return self.report


NO_TRAINING = "training: there was no backward pass, and no step of an optimizer."


def _simulated_gpus() -> int:
    return sum(layer.count for layer in nested_gpu_scopes.layers[-1:] if layer.simulated)
