"""Note each load of a checkpoint whose keys or shapes were not the model's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Crash, FunctionCall
from torchclinic.examination.observe.listener import Listener, after
from torchclinic.facts.checkpoint_keys import KeyMatch, match_keys
from torchclinic.facts.places import Place, here
from torchclinic.facts.temporary_copy import temporary_copy


@dataclass
class Load:
    match: KeyMatch
    place: Place | None
    was_refused: bool  # whether `load_state_dict` raised
    ended_the_run: bool = False
    was_retried: bool = False  # whether the same module has loaded something since

    def weigh(self, finding: Finding) -> Finding:
        """Return the finding, as a doubt if the program caught the error and went on."""
        was_caught = self.was_refused and not self.ended_the_run
        level = "doubt" if was_caught else finding.level
        return replace(finding, level=level, explains_error=self.ended_the_run)


class Loads(Listener):
    between_looks = True

    def start(self) -> None:
        self.failed: list[Load] = []
        self._latest = WeakIdKeyDictionary()  # by module
        self.loading_lines: set[Place | None] = set()  # those that have loaded some weights

    @property
    def unresolved(self) -> list[Load]:
        """The failed loads that no later load into the same module has made good."""
        return [load for load in self.failed if not load.was_retried]

    @after("torch.nn:Module.load_state_dict")
    def loaded(self, call: FunctionCall) -> None:
        module, state = call.args[0], call.argument(1, "state_dict")
        if earlier := self._latest.pop(module, None):
            earlier.was_retried = True
        if not call.failed and len(call.result.unexpected_keys) < len(state):
            self.loading_lines.add(here())
        # With `strict=False`, keys that are only missing or only unexpected are a partial load.
        if isinstance(state, Mapping) and (call.failed or all(call.result)):
            match = match_keys(state, module)
            if call.failed or match.total("near") or not match.total("matched"):
                self._latest[module] = Load(match, here(), call.failed)
                self.failed = [*self.failed[-20:], self._latest[module]]

    def crashed(self, crash: Crash) -> None:
        module = crash.inside.get("load_state_dict", {}).get("self")
        if isinstance(module, nn.Module) and module in self._latest:
            self._latest[module].ended_the_run = True

    def checkpoint_given(self, model: nn.Module, checkpoint: Mapping[str, Any]) -> None:
        state = _weights_in(checkpoint, model)
        try:
            with temporary_copy(model):  # A layer may accept old names, or keys that are absent.
                model.load_state_dict(state)
        except RuntimeError:
            self.failed.append(Load(match_keys(state, model), None, was_refused=False))


def _weights_in(checkpoint: Mapping[str, Any], model: nn.Module) -> Mapping[str, Any]:
    """Return the checkpoint itself, or the dict inside it that is most like the model."""
    choices = [checkpoint, *(part for part in checkpoint.values() if isinstance(part, Mapping))]

    def likeness(choice: Mapping[str, Any]) -> tuple[int, int, int]:
        match = match_keys(choice, model)
        tensors = sum(isinstance(value, Tensor) for value in choice.values())
        return match.total("matched", "wrong shape", "near"), match.total("matched"), tensors

    return max(choices, key=likeness)
