"""The rule for `unregistered`."""

from collections.abc import Iterator

from torch import nn
from torch.optim import Optimizer

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import Crash, Model
from torchclinic.examination.observe.survey import Survey, models_in_hand, named
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.model_contents import Node
from torchclinic.facts.module_tree import Tree, is_lost
from torchclinic.facts.places import assigned
from torchclinic.words import count

_WHY = (
    "A module knows only the modules, parameters and buffers that are set directly as its "
    "attributes. `parameters()`, `state_dict()`, `to()` and `eval()` all miss the rest."
)
_CONTAINERS = {"plain dict": "Dict", "plain OrderedDict": "Dict", "plain defaultdict": "Dict"}


class Unregistered(Rule):
    """A layer or a weight is not registered with the model that uses it.

    It sits in a plain list or dict, is a plain tensor, or is made inside `forward`. Often there is
    no error, but the layer never learns, and checkpoints leave it out. The finding is only a doubt
    when the layer is trained in another way, has no weights, or seems to be hidden on purpose. An
    input of `torch.autograd.grad`, such as a physics-informed model's points, is not reported.
    """

    kind = "unregistered"
    family = Family.MODEL
    lesson = "03"

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        return other.kind == "missing-from-optimizer" and other.where == own.where

    def surveyed(self, survey: Survey) -> None:
        for finding in _find_unregistered(survey):
            self.report(finding)

    def crashed(self, crash: Crash) -> None:
        if isinstance(crash.inside.get("__init__", {}).get("self"), Optimizer):
            for finding in _find_unregistered(Survey(models_in_hand(crash), [], [])):
                self.report(finding)


def _find_unregistered(survey: Survey) -> Iterator[Finding]:
    for model, tree in survey.trees.items():
        for holder in _outermost_unregistered(tree):
            yield from _judge(survey, model, tree, holder)
    registered = {id(layer) for model in survey.models for layer in model.module.modules()}
    for layer, place in survey.made_in_forward:
        if id(layer) not in registered or sum(p == place for _, p in survey.made_in_forward) > 4:
            yield Unregistered.finding(
                True,
                "",
                place,
                saw=f"A new `{type(layer).__name__}` is made here, while the model runs.",
                why="Each call makes a new layer, with weights that no optimizer holds and no "
                "checkpoint keeps, so the layer never learns.",
                fix="Make the layer once, in `__init__`, and only call it in `forward`.",
            )


def _outermost_unregistered(node: Node) -> Iterator[Node]:
    for child in node.children:
        if child.status == "registered":
            yield from _outermost_unregistered(child)
        elif child.status in ("holder", "unregistered"):
            yield child


def _outermost_layers(node: Node) -> Iterator[nn.Module]:
    if node.module is None:
        for child in node.children:
            yield from _outermost_layers(child)
    elif any(map(is_lost, node.walk())):
        yield node.module


def _judge(survey: Survey, model: Model, tree: Node, holder: Node) -> Iterator[Finding]:
    lost = [node for node in holder.walk() if is_lost(node)]
    weights = [t for node in lost for t in node.tensors.values() if t.requires_grad]
    keys = {id(weight) for weight in weights}
    elsewhere = {id(p) for other in survey.models for p in other.module.parameters()}
    dropouts = [node for node in lost if not node.tensors and node.module is not None]
    is_computed = any(not weight.is_leaf for weight in weights)
    if keys and (
        keys <= elsewhere or (survey.ran_backward and not is_computed and not keys & survey.reached)
    ):
        return  # This refers to another model, or to a teacher that is hidden on purpose.
    if keys and keys <= survey.variables:
        return  # These are inputs, such as the points at which a differential equation must hold.
    if not weights and (not dropouts or any(node.tensors for node in lost)):
        return
    is_trained = bool(keys) and keys <= survey.held | survey.moved
    layers = list(_outermost_layers(holder))
    # A list with a single module in it is the usual way to hide that module on purpose.
    is_alone = len(holder.children) == 1 and bool(layers)
    seems_hidden = (is_alone and not survey.ran_backward) or any(
        m.training < model.module.training for m in layers
    )
    # A model that keeps one input with gradients often keeps its other inputs in the same way.
    keeps_inputs = not survey.variables.isdisjoint(survey.owned)
    may_be_input = keeps_inputs and not any(isinstance(w, nn.Parameter) for w in weights)
    what = count(len(layers), "layer") if layers else count(len(lost), "tensor")
    if holder.kind == "holder":
        saw = f"`{holder.path}` is a {holder.label}, so `{model.name}` does not know its {what}."
        kind = ("Module" if layers else "Parameter") + _CONTAINERS.get(holder.label, "List")
        fix = f"Write `self.{holder.name} = nn.{kind}(...)`, and then make the optimizer."
        if holder.label.split()[-1] not in ("list", "tuple", "deque") and kind.endswith("List"):
            fix = f"Make `{holder.label.split()[-1]}` an `nn.Module`, or use an `nn.{kind}`."
    elif is_computed:
        saw = f"`{holder.path}` is not a parameter, but the result of a calculation on one."
        fix = "Do the arithmetic, or `.to(...)`, inside the brackets of `nn.Parameter(...)`."
    else:
        saw = f"`{holder.path}` takes gradients, but is not among the parameters of `{model.name}`."
        fix = f"Write `self.{holder.name} = nn.Parameter(...)`, and then make the optimizer."
        if layers:
            fix = f"Set the attribute in the ordinary way, as `self.{holder.name} = ...`."
    if not weights:
        saw += " `eval()` will not switch them off."
    elif is_trained:
        saw += " It is trained, but a checkpoint will not have it."
    else:
        size = sum(node.size for node in lost)
        saw += f" An optimizer made from `parameters()` never trains those {count(size, 'weight')}."
    yield Unregistered.finding(
        bool(weights) and not is_trained and not seems_hidden and not may_be_input,
        named(model, [holder.path]),
        assigned(model.module, holder.path),
        saw=saw,
        why=_WHY,
        fix=fix,
        evidence=Tree(tree, compared=False),
    )
