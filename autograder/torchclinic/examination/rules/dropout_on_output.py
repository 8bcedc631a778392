"""The rule for `dropout-on-output`."""

from functools import partial

from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.data_scale import WEIGHTED_CALLS
from torchclinic.examination.observe.events import Call
from torchclinic.examination.observe.layer_places import LayerPlaces
from torchclinic.examination.observe.loss_calls import (
    DISTANCE_LOSSES,
    PROBABILITY_LOSSES,
    when_it_counts,
)
from torchclinic.examination.observe.predictions import MOVING
from torchclinic.examination.rule import Family, Rule

_LOSSES = DISTANCE_LOSSES | PROBABILITY_LOSSES
_CARRYING = MOVING | {"log_softmax", "sigmoid"}


class DropoutOnOutput(Rule):
    """Dropout is applied to the model's final scores.

    The training loss stays high and noisy, and is much worse than the validation loss. It is a
    doubt, because such a classifier still learns, though more slowly.
    """

    kind = "dropout-on-output"
    family = Family.MODEL
    lesson = "08"
    needs = ("loop",)
    is_symptom = True
    call_names = _LOSSES | _CARRYING | WEIGHTED_CALLS | {"dropout"}

    def start(self) -> None:
        self.layer_places = self.use(LayerPlaces)

    def reset_look(self) -> None:
        self._dropped_at = WeakIdKeyDictionary()

    def torch_called(self, call: Call) -> None:
        if not call.given or not call.results or not call.results[0].requires_grad:
            return
        if call.name == "dropout":
            if call.argument(2, "training") and call.argument(1, "p"):
                place = call.place
                if call.layers and isinstance(call.layers[-1], nn.Dropout):
                    place = self.layer_places.place_of(call.layers[-1], call.model) or place
                self._dropped_at[call.results[0]] = call.layer, place
        elif call.name in WEIGHTED_CALLS:  # What goes on to another layer is not the final scores.
            self._dropped_at.pop(call.given[0], None)
        elif dropped := self._dropped_at.get(call.given[0]):
            if call.name in _CARRYING:
                self._dropped_at[call.results[0]] = dropped
            elif sum(tensor.requires_grad for tensor in call.given) == 1:
                finding = self.finding(
                    False,
                    *dropped,
                    saw=f"The result of this dropout goes to `{call.name}`, with no layer between.",
                    why="Dropout sets values to 0 at random. No later layer can make up for a "
                    "dropped score, so the loss punishes predictions that were never made.",
                    fix="Remove this `Dropout`, or move it before the last layer.",
                )
                when_it_counts(call, partial(self.report, finding))
