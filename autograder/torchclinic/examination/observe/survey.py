"""Sum up, for every weight of some models, which optimizer steps it and what reached it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from torch import Tensor, nn
from torch.optim import Optimizer

from torchclinic.examination.observe.events import Crash, Model, OptimizerInfo
from torchclinic.examination.observe.gradients import Gradients
from torchclinic.examination.observe.graph import Stamp
from torchclinic.examination.observe.layer_calls import LayerCalls
from torchclinic.examination.observe.listener import Listener
from torchclinic.facts.model_contents import Node, read_contents
from torchclinic.facts.optimizer_links import Links, read_links
from torchclinic.facts.places import Place, assigned, raised, variables
from torchclinic.facts.tensors import magnitude
from torchclinic.words import merge_names, pattern


@dataclass
class Survey:
    """What a run showed about the weights of some models. The sets hold the ids of weights."""

    models: list[Model]
    infos: list[OptimizerInfo]
    optimizers: list[Optimizer]
    ran_backward: bool = False  # whether a backward pass was tried
    is_training: bool = False  # whether the user's own loss or optimizer needs the gradients
    reached: set[int] = field(default_factory=set)  # had a gradient, even one of zeros
    with_gradient: set[int] = field(default_factory=set)  # had a gradient that was not all zeros
    moved: set[int] = field(default_factory=set)  # changed, although no optimizer holds them
    variables: set[int] = field(default_factory=set)  # no parameters, but differentiated by
    cuts: dict[int, Stamp] = field(default_factory=dict)  # where the path to the loss was cut
    calls: Mapping[int, int] = field(default_factory=dict)  # in one pass, by the id of a layer
    in_training_mode: set[int] = field(default_factory=set)  # the ids of models that ran in it
    made_in_forward: list[tuple[nn.Module, Place | None]] = field(default_factory=list)
    # Pairs of optimizers that stepped on the same gradient. This is None if no loop was watched.
    overlaps: Collection[tuple[OptimizerInfo, OptimizerInfo]] | None = None
    resting: list[OptimizerInfo] = field(default_factory=list)  # stepped, but before this look
    has_no_graph: bool = False  # whether a loss had no graph for `backward()` to follow
    no_graph_at: Place | None = None

    def fill_in(
        self,
        gradients: Gradients,
        layer_calls: LayerCalls,
        original: Callable[[Tensor], Tensor],
        since: int = 1,
    ) -> None:
        """Add what the trackers saw from backward pass number `since` onwards.

        `original` returns the user's weight for the temporary copy that the trackers saw.
        """
        for record in gradients.weights.values():
            key = id(original(record.tensor))
            if record.last >= since:
                self.with_gradient.add(key)
            if record.last >= since or (record.reached and not record.last):
                self.reached.add(key)
            if record.last and key not in self.held and record.has_moved:
                self.moved.add(key)
        self.cuts = {id(original(weight)): mark for weight, mark in layer_calls.cuts.values()}
        self.variables = {id(original(tensor)) for tensor in layer_calls.variables}
        self.calls, self.in_training_mode = layer_calls.calls, gradients.in_training_mode
        self.made_in_forward = [
            (layer, place)
            for key, (layer, _, place) in layer_calls.made.items()
            if key in self.with_gradient and key not in self.held | self.moved
        ]

    @cached_property
    def held(self) -> set[int]:
        """The ids of the tensors that any of the optimizers holds."""
        return {id(tensor) for info in self.infos for tensor in info.tensors}

    @cached_property
    def links(self) -> Links | None:
        """The facts for the figure that joins weights to their optimizers."""
        models = {model.name: model.module for model in self.models}
        alone = self.models[0].module if len(models) == 1 else models
        return read_links(alone, self.optimizers) if self.optimizers else None

    def is_in_training_mode(self, model: Model) -> bool:
        """Whether the model is in training mode, or ran in it before a final `eval()`."""
        return model.module.training or id(model.module) in self.in_training_mode

    def orphans(self, model: Model) -> list[Tensor]:
        """Return the model's weights that ought to learn, and that no optimizer holds."""
        stepped = self.held | self.moved
        weights = [weight for weight in trainable(model.module) if id(weight) not in stepped]
        return [
            weight
            for weight in weights
            if id(weight) in self.with_gradient or not self.ran_backward
        ]

    @cached_property
    def trees(self) -> dict[Model, Node]:
        return {model: read_contents(model.module) for model in self.models}

    @cached_property
    def owned(self) -> set[int]:
        """The ids of the tensors that the models hold, whether registered or not."""
        nodes = [node for tree in self.trees.values() for node in tree.walk()]
        registered = {id(p) for model in self.models for p in model.module.parameters()}
        return registered | {id(tensor) for node in nodes for tensor in node.tensors.values()}


class Surveyor(Listener):
    """Make a survey at the end of each close look at a loop, and give it to the listeners."""

    def start(self) -> None:
        self.gradients, self.layer_calls = self.use(Gradients), self.use(LayerCalls)

    def reset_look(self) -> None:
        self._without_graph: Crash | None = None

    def crashed(self, crash: Crash) -> None:
        losses = crash.call.given[:1] if crash.call and crash.call.name == "backward" else []
        if losses and not losses[0].requires_grad:
            self._without_graph = crash

    def look_ended(self, program_ended: bool) -> None:
        gradients, last_pass = self.gradients, self.gradients.optimizer_passes
        stepping = [info for info in last_pass if info.steps and info.param_groups]
        if stepping and not gradients.passes and not any(last_pass.values()):
            return  # This look saw only evaluation.
        # If weights that no optimizer holds came into use midway, judge only the time since then.
        held = {id(tensor) for info in last_pass for tensor in info.tensors}
        records = gradients.weights.values()
        since = min((r.first for r in records if r.first and id(r.tensor) not in held), default=1)
        if not any(last >= since for last in last_pass.values()):
            since = 1
        models = [model for model, last in gradients.models.values() if last >= since]
        inner = {id(m) for model in models for m in model.module.modules() if m is not model.module}
        weights = {id(weight) for model in models for weight in model.module.parameters()}
        # An optimizer that has neither stepped nor holds these weights is left from other work.
        idle = [i for i in last_pass if not i.steps and not weights.isdisjoint(map(id, i.tensors))]
        infos = stepping + idle
        survey = Survey(
            [model for model in models if id(model.module) not in inner],
            infos,
            [optimizer for info, optimizer in gradients.optimizers.values() if info in infos],
            ran_backward=gradients.passes > 0,
            is_training=bool(self._without_graph) or any(info.steps > 1 for info in stepping),
            overlaps=gradients.overlaps,
            resting=[info for info in stepping if not last_pass[info]],
            has_no_graph=bool(self._without_graph),
            no_graph_at=self._without_graph.place if self._without_graph else None,
        )
        survey.fill_in(gradients, self.layer_calls, lambda tensor: tensor, since)
        self.observer.tell("surveyed", survey)


def models_in_hand(crash: Crash) -> list[Model]:
    """Return the modules that the user's variables held when the error was raised."""
    in_hand = variables(raised(crash.error))
    return [Model(value, name) for name, value in in_hand if issubclass(type(value), nn.Module)]


def unchanged(weight: Tensor) -> Callable[[], bool]:
    """Return a test of whether the weight still has the values that it has now."""
    return partial(lambda before: magnitude(weight) == before, magnitude(weight))


def trainable(module: nn.Module) -> list[Tensor]:
    return [weight for weight in module.parameters() if weight.requires_grad]


def parts_of(model: Model, keys: Collection[int]) -> tuple[str, Place | None]:
    """Return the fewest names that cover these weights, and the line that makes the first part."""
    paths = list(_covering(model.module, "", keys, set()))
    return named(model, paths), assigned(model.module, paths[0]) if paths and paths[0] else None


def named(model: Model, paths: Iterable[str]) -> str:
    """Return a short list of the model's parts, in which names that differ by a number merge."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for path in paths:
        alike.setdefault(pattern(path), []).append(f"{model.name}.{path}".rstrip("."))
    names = [merge_names(group) for group in alike.values()]
    return ", ".join(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more"])


def _covering(module: nn.Module, path: str, keys: Collection[int], seen: set[int]) -> Iterable[str]:
    """Yield the path of each largest part whose trainable weights are all among `keys`."""
    own = {id(weight) for weight in trainable(module)} - seen
    if own and all(key in keys for key in own):
        seen |= own
        yield path
    elif any(key in keys for key in own):
        for name, weight in module.named_parameters(path, recurse=False):
            if id(weight) in keys and id(weight) not in seen:
                seen.add(id(weight))
                yield name
        for name, child in module.named_children():
            yield from _covering(child, f"{path}.{name}".lstrip("."), keys, seen)
