"""The rule for `wrong-mode`."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from weakref import ref

from torch import nn
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.call_sites import ATTENTION, DROPOUTS, CallSite, CallSites
from torchclinic.examination.observe.deliveries import Deliveries
from torchclinic.examination.observe.events import (
    Call,
    Crash,
    Forward,
    FunctionCall,
    Model,
    OptimizerInfo,
)
from torchclinic.examination.observe.listener import after
from torchclinic.examination.observe.lone_samples import LoneSamples
from torchclinic.examination.observe.turns import Turns
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, places_in, raised
from torchclinic.facts.tensors import magnitude, tensors_in
from torchclinic.words import listed

FEWEST_NOISE_SAMPLES = 4
_DIFFERENCE = (
    "In training mode, dropout drops values, and batch norm uses each batch's own statistics and "
    "updates its running ones. In evaluation mode they do neither."
)


@dataclass
class _History:
    """The modes in which one model has been used."""

    trained_by: "ref[OptimizerInfo] | None" = None  # the latest to step it in training mode
    evaluated_at: Place | None = None  # None if it has been in training mode since
    first_call: Forward | None = None  # since the latest `eval()`


class WrongMode(Rule):
    """The model trains in evaluation mode, or is evaluated in training mode.

    Without `eval()`, validation scores are worse than they should be, and change from one run to
    the next. Without `train()` after validation, dropout is off from the second epoch on. It is a
    bug when such outputs are scored against labels, unless the batch is being trained on. It is
    also a bug when an optimizer carries on in the mode that validation left. Otherwise it is a
    doubt. A GAN's samples, Monte Carlo dropout, an agent that chooses actions, a teacher that is a
    moving average, and `swa_utils.update_bn` are not reported.
    """

    kind = "wrong-mode"
    family = Family.STATE
    lesson = "08"
    needs = ("loop",)
    between_looks = True
    call_names = DROPOUTS | {ATTENTION}

    def start(self) -> None:
        self.call_sites, self.turns = self.use(CallSites), self.use(Turns)
        self.lone_samples, self.deliveries = self.use(LoneSamples), self.use(Deliveries)
        self._histories = WeakIdKeyDictionary()
        self._backwards_at_train_call: int | None = None

    def reset_look(self) -> None:
        self._calls_since_step: dict[int, list[tuple[CallSite, Forward]]] = {}  # by the model's id
        self._stepped_models: set[int] = set()
        self._put_in_training_mode: set[CallSite] = set()  # by a call just before their first
        self._given_training_batches: set[CallSite] = set()
        # The sizes that a model's first weight has had. A moving average has a new one each step.
        self._weight_sizes = defaultdict[CallSite, set[float]](set)

    @after("torch.nn:Module.train")
    def mode_set(self, call: FunctionCall) -> None:
        if call.argument(1, "mode", True):
            self._backwards_at_train_call = self.observer.backwards
        elif history := self._histories.get(call.args[0]):
            history.first_call = None

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        history = self._histories.setdefault(model.module, _History())
        history.first_call = history.first_call or forward
        if forward.training:
            history.evaluated_at = None
        if forward.closely and (site := self.call_sites.site_of(model, forward)):
            self._calls_since_step.setdefault(id(model.module), []).append((site, forward))
            if len(site.calls) == 1 and self._backwards_at_train_call == self.observer.backwards:
                self._put_in_training_mode.add(site)
            sources = filter(None, map(self.deliveries.source_of, tensors_in(inputs)[:1]))
            if any(batch.loader_pass.is_training for batch, _ in sources):
                self._given_training_batches.add(site)
            if site.layers and forward.training and len(self._weight_sizes[site]) < 3:
                self._weight_sizes[site].add(magnitude(next(part.parameters(), None)))
        elif not forward.training and not forward.with_graph:
            history.evaluated_at = forward.place

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        if not self._calls_since_step:
            return
        held = {id(tensor) for tensor in info.tensors if tensor.grad is not None}
        for calls in self._calls_since_step.values():
            module = calls[0][0].model.module
            history = self._histories[module]
            if evaluations := [call for _, call in calls if not call.training and not call.used]:
                history.evaluated_at = None if calls[-1][1].training else evaluations[-1].place
            if held.isdisjoint(map(id, module.parameters())):
                continue
            self._stepped_models.add(id(module))
            used = [(site, call) for site, call in calls if call.used and call.with_graph]
            if any(call.training for _, call in used):
                history.trained_by = ref(info)
            elif used and used[-1][0].layers:
                self._report_training_in_evaluation_mode(used[-1][0], history, info)
        self._calls_since_step = {}

    def look_ended(self, program_ended: bool) -> None:
        sites = self.call_sites.sites.values()
        trained_inputs = {key for site in sites if site.is_trained_on for key in site.inputs}
        for site in sites:
            if not site.calls[0].training or not site.layers:
                continue
            if not site.is_trained_on:
                self._judge_evaluation(site, trained_inputs - {None}, program_ended)
                continue
            is_fixed = self._stepped_models and id(site.model.module) not in self._stepped_models
            is_moving_average = len(self._weight_sizes[site]) > 2
            has_dropout = any("Dropout" in type(layer).__name__ for layer in site.layers)
            if is_fixed and has_dropout and not is_moving_average:
                self._report_evaluation(site, False, "although it is not being trained")

    def _judge_evaluation(
        self, site: CallSite, trained_inputs: set[int | None], program_ended: bool
    ) -> None:
        """Judge calls in training mode whose outputs were never trained on."""
        last, is_single = site.calls[-1], len(site.calls) == 1
        training_went_on = self.observer.steps > last.step
        is_first_check = is_single and last.step == 0 and training_went_on
        may_yet_be_used = last.with_graph and not training_went_on and not program_ended
        # Two or three runs on one input are more often a check that the model is repeatable.
        is_asked_for = site in self._put_in_training_mode
        samples_noise = site.most_repeats >= (2 if is_asked_for else FEWEST_NOISE_SAMPLES)
        if not site.is_read or is_first_check or may_yet_be_used or samples_noise:
            return
        steps = sorted({call.step for call in site.calls})
        is_at_every_step = len(steps) > 4 and steps[-1] - steps[0] < 2 * len(steps)
        if is_at_every_step and self.turns.has_seen_turns:
            return  # A GAN scores its discriminator in training mode, as part of every step.
        if site.is_scored:
            may_be_meant = (
                is_asked_for
                or site.most_repeats > 1
                or self.turns.has_seen_turns
                or not trained_inputs.isdisjoint(site.inputs)
                or site in self._given_training_batches
                or (is_single and last.with_graph)
                or not any(type(layer).__module__.startswith("torch.") for layer in site.layers)
            )
            self._report_evaluation(site, not may_be_meant, "and its output is only scored")
            return
        # An agent acts on one observation at a time, or between all of its steps.
        is_one_at_a_time = site.most_rows == 1 and len(site.calls) > 4
        is_training_over = program_ended and self.observer.steps == steps[0]
        is_acting = is_at_every_step or (is_one_at_a_time and not is_training_over)
        if not (is_acting or site.is_sampled or self.turns.has_seen_turns):
            self._report_evaluation(site, False, "and nothing is trained on its output")

    def _report_evaluation(self, site: CallSite, is_bug: bool, remark: str) -> None:
        name = site.model.name
        self.report(
            self.finding(
                is_bug,
                name,
                site.calls[0].place,
                saw=f"`{name}` runs in training mode here, {remark}. The mode changes what its "
                f"{_kinds_of(site)} layers do.",
                why=f"`no_grad()` does not change the mode. {_DIFFERENCE}",
                fix=f"{'Call' if is_bug else 'Unless you want that noise, call'} `{name}.eval()` "
                f"before this line, and `{name}.train()` before you train it again.",
            )
        )

    def _report_training_in_evaluation_mode(
        self, site: CallSite, history: _History, info: OptimizerInfo
    ) -> None:
        # If training follows straight on `eval()`, the user may be freezing batch norm on purpose.
        is_asked_for = history.first_call is not None and history.first_call.used
        # A new optimizer begins a new phase, such as a linear probe, which may be meant that way.
        is_same_phase = history.trained_by is not None and history.trained_by() is info
        was_left = is_same_phase and history.evaluated_at is not None and not is_asked_for
        name = site.model.name
        saw = f"`{name}` is being trained in evaluation mode, which changes what its "
        saw += f"{_kinds_of(site)} layers do."
        if was_left:
            saw += f" It was in training mode until it was evaluated at {history.evaluated_at}."
        self.report(
            self.finding(
                was_left,
                name,
                site.calls[0].place,
                saw=saw,
                why=f"`eval()` lasts until the next `train()`. {_DIFFERENCE}",
                fix=f"Call `{name}.train()` whenever training starts or resumes, such as at the "
                "start of each epoch.",
            )
        )

    def torch_called(self, call: Call) -> None:
        if not call.layers or any(layer.training for layer in call.layers):
            return
        if call.name == ATTENTION:
            drops, argument = call.argument(4, "dropout_p"), "dropout_p=p if self.training else 0.0"
        else:
            drops = call.argument(2, "training") and call.argument(1, "p")
            argument = "training=self.training"
        if drops:
            self.report(
                self.finding(
                    False,
                    type(call.layers[-1]).__name__,
                    call.place,
                    saw=f"`{call.name}` drops values although the model is in evaluation mode.",
                    why="The function does not know the model's mode, so it drops values in both.",
                    fix=f"Unless you want that noise, pass `{argument}` to the function.",
                )
            )

    def crashed(self, crash: Crash) -> None:
        if self.lone_samples.purpose(crash) != "prediction":
            return
        name = crash.model.name if crash.model else "model"
        # The line to change is the one that calls the model, and not one inside its `forward`.
        lines = [line for line in places_in(raised(crash.error)) if f"{name}(" in line.code]
        self.report(
            self.finding(
                True,
                name,
                lines[-1] if lines else crash.place,
                saw=f"`{name}` is in training mode, and its batch norm was given a single sample.",
                why="In training mode a batch norm divides by the spread of the batch, and one "
                "sample has no spread.",
                fix=f"Call `{name}.eval()` before you predict, and `{name}.train()` before you "
                "train it again.",
            )
        )


def _kinds_of(site: CallSite) -> str:
    return listed(sorted({type(layer).__name__ for layer in site.layers}))
