"""Put the questions about weights and optimizers, to one pass or to a loop."""

from collections.abc import Callable, Collection, Iterator

from torch import nn
from torch.optim import Optimizer

from torchclinic.diagnosis.detectors.no_gradient import find_unreached, nothing_to_follow
from torchclinic.diagnosis.detectors.optimizers import (
    find_duplicates,
    find_outdated_state,
    find_unstepped,
)
from torchclinic.diagnosis.detectors.registration import find_shared, find_unregistered
from torchclinic.diagnosis.finding import Finding
from torchclinic.diagnosis.observing.events import Crash, Detector, Model, Stepper
from torchclinic.diagnosis.observing.ledger import Ledger
from torchclinic.diagnosis.observing.survey import Survey
from torchclinic.diagnosis.observing.tracks import Tracks
from torchclinic.diagnosis.places import raised, variables

NO_GRAPH = "does not require grad and does not have a grad_fn"
_REFUSED = ("empty parameter list", "non-leaf Tensor")


def judge_weights(
    survey: Survey, overlaps: Collection[tuple[Stepper, Stepper]] | None = None
) -> Iterator[Finding]:
    """A layer that is remade in every call is unregistered, and not missing as well."""
    unregistered = list(find_unregistered(survey))
    yield from unregistered
    yield from find_shared(survey)
    causes = {finding.where for finding in unregistered}
    yield from (finding for finding in find_unstepped(survey) if finding.where not in causes)
    yield from find_duplicates(survey, overlaps)
    yield from find_outdated_state(survey)
    yield from find_unreached(survey)


class Weights(Detector):
    looks_for = "weights and their optimizers"

    def __init__(self, emit: Callable[[Finding], None], ledger: Ledger, tracks: Tracks) -> None:
        self.ledger, self.tracks = ledger, tracks
        super().__init__(emit)

    def forget(self) -> None:
        self.without_graph: Crash | None = None

    def crashed(self, crash: Crash) -> None:
        if NO_GRAPH in crash.message:
            self.without_graph = crash
        in_hand = variables(raised(crash.error))
        models = [Model(v, name) for name, v in in_hand if issubclass(type(v), nn.Module)]
        if any(words in crash.message for words in _REFUSED):  # before any model has run
            findings = find_unregistered(Survey(models, [], []))
        elif models and isinstance(stepping := crash.inside.get("step", {}).get("self"), Optimizer):
            findings = find_outdated_state(Survey(models, [], [stepping]))
        else:
            return
        for finding in findings:
            self.emit(finding)

    def settle(self, whole: bool) -> None:
        ledger = self.ledger
        stepping = [stepper for stepper in ledger.steppers if stepper.steps and stepper.groups]
        if stepping and not ledger.passes and not any(ledger.steppers.values()):
            return  # this look came after the training, and saw none
        held = {id(tensor) for stepper in ledger.steppers for tensor in stepper.tensors}
        # If weights that nothing steps came into use midway, it is the time since then that counts.
        entries = ledger.entries.values()
        since = min((e.first for e in entries if e.first and id(e.tensor) not in held), default=1)
        if not any(last >= since for last in ledger.steppers.values()):
            since = 1
        models = [model for model, last in ledger.models.values() if last >= since]
        inner = {id(m) for model in models for m in model.module.modules() if m is not model.module}
        ours = {id(weight) for model in models for weight in model.module.parameters()}
        # One that has not stepped may be left over from other work.
        steppers = stepping + [
            s for s in ledger.steppers if not s.steps and not ours.isdisjoint(map(id, s.tensors))
        ]
        survey = Survey(
            [model for model in models if id(model.module) not in inner],
            steppers,
            [optimizer for s, optimizer in ledger.optimizers.values() if s in steppers],
            ran=ledger.passes > 0,
            wanted=bool(self.without_graph) or any(stepper.steps > 1 for stepper in stepping),
        )
        survey.hear(ledger, self.tracks, lambda tensor: tensor, since)
        findings = list(judge_weights(survey, ledger.overlaps))
        if not survey.wanted:  # gradients were taken for some other end than training
            findings = [finding for finding in findings if finding.kind != "no-gradient"]
        explained = any(f.kind in ("no-gradient", "stale-optimizer") for f in findings)
        if self.without_graph and not explained:
            saw = "The loss has no graph, so `backward()` raised."
            findings.append(nothing_to_follow(saw, self.without_graph.place))
        elif survey.wanted and not survey.fed and not explained:
            saw = f"No weight had a gradient at any step of {stepping[0].label}."
            findings.append(nothing_to_follow(saw, stepping[0].stepped_at))
        for finding in findings:
            self.emit(finding)
