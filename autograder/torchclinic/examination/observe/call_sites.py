"""Group the calls of a model by their line, and follow what the program does with the outputs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.events import Call, Forward, Model
from torchclinic.examination.observe.graph import Trails
from torchclinic.examination.observe.listener import Listener
from torchclinic.facts.model_contents import heeds_mode
from torchclinic.facts.places import Place
from torchclinic.facts.tensors import is_dense, magnitude, tensors_in

_LOSSES = ("_loss", "cross_entropy", "cross_entropy_with_logits", "kl_div")
_DRAWS = ("multinomial", "normal", "bernoulli")
DROPOUTS = frozenset(
    {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"}
)
ATTENTION = "scaled_dot_product_attention"
# A layer that makes one of these calls may depend on its mode, whatever its rate of dropout is.
_MAY_HEED_MODE = frozenset(
    {*_DRAWS, "rand", "randn", "rand_like", "randn_like", "randint", "uniform", "batch_norm"}
)
VALUES_IN_A_FINGERPRINT = 64


@dataclass(eq=False)
class CallSite:
    """The calls of one model from one line, in one mode, during one close look."""

    model: Model
    layers: list[nn.Module]  # those whose behaviour depends on the mode that the model is in
    calls: list[Forward] = field(default_factory=list)
    # The fields below are filled in only for a model in training mode that has such layers.
    inputs: list[int | None] = field(default_factory=list)  # a fingerprint of each call's input
    most_rows: int = 0
    is_read: bool = False  # whether any operation took an output
    is_scored: bool = False  # whether an output was given to a loss, or compared with labels
    is_sampled: bool = False  # whether an output set the odds of a random draw

    @property
    def is_trained_on(self) -> bool:
        return any(call.used for call in self.calls)

    @property
    def most_repeats(self) -> int:
        """How often the same weights ran on the same input, as they do in MC dropout."""
        pairs = zip(self.calls, self.inputs, strict=True)
        runs = [(call.step, key) for call, key in pairs if key is not None]
        return max(Counter(runs).values(), default=1)


class CallSites(Listener):
    def start(self) -> None:
        # By layer: True if it has asked for dropout at a rate of 0, and done nothing else random.
        self._drops_nothing = WeakIdKeyDictionary()

    def reset_look(self) -> None:
        self.sites: dict[tuple[int, Place | None, bool, bool], CallSite] = {}
        self._origins = WeakIdKeyDictionary()  # the sites that each tensor was computed from
        self._trails = Trails()
        self._model_computed_a_loss = False

    def site_of(self, model: Model, forward: Forward) -> CallSite | None:
        return self.sites.get(_key(model, forward))

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        if not (site := self.site_of(model, forward)):
            layers = [m for m in part.modules() if m.training == part.training and heeds_mode(m)]
            layers = [layer for layer in layers if not self._drops_nothing.get(layer)]
            site = self.sites[_key(model, forward)] = CallSite(model, layers)
        site.calls.append(forward)
        has_own_loss, self._model_computed_a_loss = self._model_computed_a_loss, False
        if not forward.training or not site.layers:
            return
        # A detection model computes its losses only in training mode, so it is validated in it.
        site.is_scored |= has_own_loss and not heeds_mode(part)
        batch = next(filter(is_dense, tensors_in(inputs)), None)
        site.inputs.append(None if batch is None else _fingerprint(batch))
        if batch is not None:
            site.most_rows = max(site.most_rows, len(batch) if batch.ndim > 1 else 1)
        for tensor in tensors_in(output):
            self._origins[tensor] = self._origins.get(tensor, frozenset()) | {site}
            if not tensor.requires_grad:
                self._trails.if_used(tensor, forward.use, forward.place)

    def torch_calling(self, call: Call) -> None:
        if call.name in ("repr", "format", "array") and call.given:  # These return no tensor.
            for site in self._origins.get(call.given[0], ()):
                site.is_read = True

    def torch_called(self, call: Call) -> None:
        if call.layers:
            self._note_randomness(call, call.layers[-1])
        is_loss = call.name.endswith(_LOSSES)
        self._model_computed_a_loss |= is_loss and call.model is not None
        if not self._origins:
            return
        self._trails.carry(call.given, call.results)
        # In `labels.view_as(predictions)`, only the first tensor gives its values to the result.
        given = call.given[:1] if call.name.endswith("_as") or call.name == "to" else call.given
        origins = [self._origins[tensor] for tensor in given if tensor in self._origins]
        if not origins:
            return
        meets_labels = len(origins) < len(given)
        sites = frozenset().union(*origins)
        for site in sites:
            site.is_read = True
            site.is_scored |= meets_labels and (is_loss or (call.name == "eq" and not call.layers))
            site.is_sampled |= call.name in _DRAWS and not call.layers
        for result in call.results:
            self._origins[result] = sites

    def _note_randomness(self, call: Call, layer: nn.Module) -> None:
        if call.name in DROPOUTS:
            is_off = not call.argument(1, "p", 0.5)
        elif call.name == ATTENTION and layer.training:  # In evaluation every rate is 0.
            is_off = not call.argument(4, "dropout_p")
        elif call.name in _MAY_HEED_MODE:
            is_off = False
        else:
            return
        self._drops_nothing[layer] = is_off and self._drops_nothing.get(layer, True)


def _key(model: Model, forward: Forward) -> tuple[int, Place | None, bool, bool]:
    return id(model.module), forward.place, forward.training, forward.with_graph


def _fingerprint(batch: Tensor) -> int:
    """Return a number that is the same for equal batches, and almost never for others."""
    values = batch.detach().flatten()
    some = values[:: len(values) // VALUES_IN_A_FINGERPRINT + 1].tolist()
    return hash((batch.shape, magnitude(values), *some))
