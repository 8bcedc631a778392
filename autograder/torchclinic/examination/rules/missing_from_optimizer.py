"""The rule for `missing-from-optimizer`."""

from typing import Any

from torch import Tensor, nn

from torchclinic import torch_internals
from torchclinic.examination.observe.events import Call, FunctionCall, Model
from torchclinic.examination.observe.listener import before
from torchclinic.examination.observe.survey import Survey, parts_of, unchanged
from torchclinic.examination.rule import Family, Rule
from torchclinic.words import count

MOST_LAYERS_IN_A_HEAD = 3


class MissingFromOptimizer(Rule):
    """No optimizer holds a trainable weight.

    There is no error. The weight gets gradients but never changes, so the model learns slowly or
    not at all. It is a bug when a head with random weights is left out, when a layer is made in
    `forward`, or when the optimizer is given frozen weights only or a generator that is used up.
    Otherwise it is a doubt, because fine-tuning leaves weights out on purpose.
    """

    kind = "missing-from-optimizer"
    family = Family.OPTIMIZERS
    lesson = "01"
    needs = ("optimizer",)
    call_names = frozenset({"linear", "conv1d", "conv2d", "conv3d"})

    def start(self) -> None:
        self._after_trainable: set[int] = set()  # the ids of layers whose input needs a gradient
        self._empty_lists: dict[int, object] = {}  # the groups that were given `[]`, by their ids

    @before("torch.optim:Optimizer.__init__")
    def making_optimizer(self, call: FunctionCall) -> None:
        # A list of biases may rightly be empty. A generator that is empty has been read before.
        groups = call.argument(1, "params")
        for group in groups if isinstance(groups, list) else ():
            weights = group.get("params") if isinstance(group, dict) else None
            if isinstance(weights, list) and not weights:
                self._empty_lists[id(group)] = group

    def torch_called(self, call: Call) -> None:
        if call.layers and call.given and call.given[0].grad_fn:
            self._after_trainable.add(id(call.layers[-1]))

    def surveyed(self, survey: Survey) -> None:
        if not survey.infos:
            return
        for model in survey.models:
            if orphans := survey.orphans(model):
                self._judge_orphans(survey, model, orphans)
        for layer, place in survey.made_in_forward:
            self.report(
                self.finding(
                    True,
                    "",
                    place,
                    saw=f"A `{type(layer).__name__}` is made here, after the optimizer has taken "
                    "the model's parameters.",
                    why="An optimizer keeps the list that it was given, and never looks for more.",
                    fix="Make the layer in `__init__` (`nn.LazyLinear` finds its own input size), "
                    "or run the model once before you make the optimizer.",
                )
            )

    def _judge_orphans(self, survey: Survey, model: Model, orphans: list[Tensor]) -> None:
        parts, place = parts_of(model, set(map(id, orphans)))
        own = set(map(id, model.module.parameters()))
        others_learn = not survey.held.isdisjoint(survey.with_gradient)
        if not survey.is_in_training_mode(model) and own.isdisjoint(survey.held) and others_learn:
            return  # This is a fixed network that the loss passes through.
        if any(place == made_at for _, made_at in survey.made_in_forward):
            return
        infos = survey.infos
        with_empty_group = [
            info
            for info in infos
            if not all(g["params"] or id(g) in self._empty_lists for g in info.param_groups)
        ]
        related = [info for info in infos if not own.isdisjoint(map(id, info.tensors))]
        info = (with_empty_group or related or infos)[0]
        state = "gets gradients" if survey.ran_backward else "is trainable"
        saw = f"`{parts}` {state}, but no optimizer holds it, so "
        saw += f"{count(len(orphans), 'tensor')} will never change."
        why = "An optimizer steps only the weights that it was given when it was made."
        proof = ""
        # A group is rightly empty if a filter has taken frozen weights out of it.
        if with_empty_group and all(weight.requires_grad for weight in model.module.parameters()):
            proof = f" One group of {info.label} is empty."
            why += " `parameters()` returns a generator, which is empty once it has been read."
        elif not any(tensor.requires_grad for each in infos for tensor in each.tensors):
            proof = f" Everything that {info.label} holds is frozen."
        elif self._is_random_head(survey, model, orphans):
            proof = " These are the last layers, and they still have their random first weights."
        self.report(
            self.finding(
                bool(proof),
                parts,
                info.place or place,
                saw=saw + proof,
                why=why,
                fix="Include these `parameters()` when you make the optimizer, or add them with "
                "`add_param_group`. If they are meant to stay fixed, say so with "
                "`requires_grad_(False)`, which also saves time.",
                evidence=survey.links,
                still_holds=unchanged(orphans[0]),
            )
        )

    def _is_random_head(self, survey: Survey, model: Model, orphans: list[Tensor]) -> bool:
        """Whether the weights are a head that was never loaded or trained, on a body that learns.

        Fine-tuning leaves out the early layers, and an adapter or a prompt leaves out layers that
        were loaded, so neither passes this test.
        """
        keys = set(map(id, orphans))
        layers = {id(layer): layer for each in survey.models for layer in each.module.modules()}
        in_order = [layers[key] for key in survey.calls if key in layers]
        weighted = [layer for layer in in_order if _own_weights(layer) & (keys | survey.held)]
        head = [layer for layer in weighted if _own_weights(layer) <= keys]
        body = weighted[: len(weighted) - len(head)]
        if not head or weighted[len(body) :] != head or id(head[0]) not in self._after_trainable:
            return False
        # A whole network after the trained one may be a fixed judge, as in a perceptual loss.
        is_separate = survey.held.isdisjoint(map(id, model.module.parameters()))
        main_layers: list[Any] = list(filter(_is_linear_or_convolution, head))
        return (
            len(main_layers) <= (1 if is_separate else MOST_LAYERS_IN_A_HEAD)
            and any(map(_is_linear_or_convolution, body))
            and all(survey.calls[id(layer)] == 1 for layer in head)
            and all(_is_as_constructed(layer.weight) for layer in main_layers)
        )


def _is_as_constructed(weight: Tensor) -> bool:
    """A constructor writes to a weight once, with values up to 1 / sqrt(inputs of a unit).

    Loading or training writes again. Only the values show a load through `.data`, or from a pickle.
    """
    if torch_internals.writes_to(weight) != 1 or not weight.numel():
        return False
    return float(weight.detach().abs().max()) <= 1.01 * weight[0].numel() ** -0.5


def _own_weights(layer: nn.Module) -> set[int]:
    return set(map(id, layer.parameters(recurse=False)))


def _is_linear_or_convolution(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear | torch_internals.Convolution)
