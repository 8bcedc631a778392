"""Count the calls of each layer, and find where a weight's path to the loss is cut."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.events import Call, Forward, Model
from torchclinic.examination.observe.graph import Stamp, leaves, walk
from torchclinic.examination.observe.listener import Listener
from torchclinic.facts.places import Place, here

# Each line that cuts the graph costs one walk of the graph, so only this many are followed.
MOST_CUTS = 60
_FLAT = ("round", "sign", "sgn", "floor", "ceil", "trunc")  # Their slope is 0 everywhere.


class LayerCalls(Listener):
    def reset_look(self) -> None:
        # For the id of each layer, the most times that it ran in one call of a model.
        self.calls: Counter[int] = Counter()
        self.current: Counter[int] = Counter()
        self.cuts: dict[int, tuple[Tensor, Stamp]] = {}  # by the id of a weight
        self.cutting: set[tuple[Place | None, str]] = set()
        # The parameters that were made inside `forward`, by their ids.
        self.made: dict[int, tuple[nn.Module, Tensor, Place | None]] = {}
        # The tensors, other than parameters, that the program has differentiated by.
        self.variables = WeakIdKeyDictionary()

    def gradient_requested(self, tensors: list[Tensor]) -> None:
        self.variables.update({t: True for t in tensors if not isinstance(t, nn.Parameter)})

    def layer_called(self, layer: nn.Module) -> None:
        self.current[id(layer)] += 1

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        self.calls |= self.current
        self.current = Counter()

    def parameter_made(self, layer: nn.Module, parameter: Tensor) -> None:
        place = here()
        earlier = [key for key, made in self.made.items() if made[0] is layer and made[2] != place]
        for key in earlier:  # The layer's weights are being set by hand.
            del self.made[key]
        if not earlier:
            self.made[id(parameter)] = layer, parameter, place

    def torch_called(self, call: Call) -> None:
        tracked = [tensor for tensor in call.given if tensor.requires_grad]
        if not tracked or call.name.endswith("_like") or call.name.startswith(("new", "grad")):
            return
        made = self.made.get(id(tracked[0]))
        if made and made[2] != call.place and call.name in ("data", "data=", "copy", "fill"):
            del self.made[id(tracked[0])]
        if call.name == "data=":  # Giving a weight new values cuts nothing.
            return
        name = call.name if torch.is_grad_enabled() else "no_grad"
        is_constant = "softmax" in name and call.results and _is_over_one_score(call)
        if any(t.requires_grad for t in call.results) and name not in _FLAT and not is_constant:
            return
        cut = Stamp(name, call.place)
        # A view that was taken without gradients passes for a leaf, and holds its base's graph.
        weights = [t for t in tracked if t.is_leaf and t._base is None and call.layers]
        nodes = [tensor.grad_fn for tensor in tracked if not tensor.is_leaf]
        if nodes and (call.place, name) not in self.cutting and len(self.cutting) < MOST_CUTS:
            self.cutting.add((call.place, name))
            weights += leaves(node for node, _ in walk(nodes))
        for weight in weights:
            self.cuts.setdefault(id(weight), (weight, cut))


def _is_over_one_score(call: Call) -> bool:
    scores, dim = call.given[0], call.argument(1, "dim")
    return isinstance(dim, int) and scores.ndim > 0 and scores.shape[dim] == 1
