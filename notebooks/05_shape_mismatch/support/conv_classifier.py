"""Exercise 5: the width after flattening."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from torchclinic import device, views
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, is_close, require_type

exercise = Exercise(
    "conv_classifier",
    "A classifier for any image size",
    names=("ConvClassifier",),
    hints=(
        "The number 400 appears twice. Draw `clinic.views.shape_flow` for a batch of 28 by 28 "
        "images to see where it comes from.",
        "Either take the height and the width through the formula, one layer at a time, or send "
        "a dummy image through `self.features` and count what comes out.",
        "A dummy image is data as far as batch norm is concerned, even under `no_grad()`. In "
        "which mode does it leave its statistics alone? And in which should the model end up?",
    ),
)

Factory = Callable[[int, int, int, int], object]
STARTER_WIDTH = 400


def _stated_layers(channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 5, stride=2),
        nn.ReLU(),
    )


def examine(
    factory: Factory, channels: int, height: int, width: int, classes: int, batch: int = 3
) -> None:
    call = f"`ConvClassifier({channels}, {height}, {width}, {classes})`"
    model = require_type(factory(channels, height, width, classes), nn.Module, call, "a module")
    features, head = _parts(model, channels, call)
    _require_fresh(model, call)
    model.to(device()).eval()
    x = torch.randn(batch, channels, height, width).to(device())

    def figure() -> object:
        return views.shape_flow(model, x)

    maps: Tensor = features(x)
    if head.in_features != maps[0].numel():
        saw = f"In {call}, each image leaves `features` with shape {tuple(maps.shape[1:])}, "
        saw += f"and the head expects {head.in_features} numbers."
        if head.in_features == STARTER_WIDTH and _ignores_size(factory):
            raise NotAttempted(saw, "That width is right for 28 by 28 images.", figure)
        why = "The head needs one input for each of those numbers. The height and the width "
        why += "shrink separately, and each layer rounds down. Compare layer by layer."
        raise Wrong("head_width", saw, why, figure)
    if head.out_features != classes:
        raise Wrong("classes", f"The head of {call} has {head.out_features} outputs.")
    why = "The head has the right width. Does `forward` still assume the old one?"
    with diagnose(
        Wrong("forward_fails", f"{call} fails on its images.", why, figure), RuntimeError
    ):
        output = require_type(model(x), Tensor, "The model's output", "a tensor")
    if output.shape != (batch, classes):
        saw = f"{call} turned a batch of {batch} into an output of shape {tuple(output.shape)}."
        raise Wrong("output_shape", saw, "Each image should get one row of scores.", figure)
    if not is_close(output, head(maps.reshape(batch, -1)), rtol=1e-2, atol=1e-3):
        saw = (
            "The output has the right shape, but is not the head applied to each image's features."
        )
        raise Wrong("output_values", saw, "Does each row hold one image's numbers, in order?")


def _ignores_size(factory: Factory) -> bool:
    """A wrong formula can give the starter's width too, but not for every size."""
    head = getattr(factory(1, 64, 64, 10), "head", None)
    return isinstance(head, nn.Linear) and head.in_features == STARTER_WIDTH


def _parts(model: nn.Module, channels: int, call: str) -> tuple[nn.Module, nn.Linear]:
    features, head = getattr(model, "features", None), getattr(model, "head", None)
    if any(nn.parameter.is_lazy(parameter) for parameter in model.parameters()):
        raise Wrong(
            "lazy_head",
            f"{call} has a layer with no weights yet.",
            "A lazy layer fits itself to the first batch, even one of the wrong size. This "
            "model has been told the size, and should hold its input to it.",
        )
    if not isinstance(features, nn.Module) or not isinstance(head, nn.Linear):
        saw = f"{call} needs its layers in `features`, and an `nn.Linear` called `head`."
        raise Wrong("parts_missing", saw)
    if _layers(features) != _layers(_stated_layers(channels)):
        raise Wrong(
            "features_changed",
            f"The layers in `features` of {call} are not the starter's.",
            "Pooling to a fixed size is a fair design, but it is another network. Fit the head "
            "to the layers as they are, with the `channels` that you are given.",
        )
    return features, head


def _layers(features: nn.Module) -> list[str]:
    leaves = [module for module in features.modules() if not list(module.children())]
    return [
        "ReLU" if isinstance(leaf, nn.ReLU) else repr(leaf)
        for leaf in leaves
        if not isinstance(leaf, nn.Flatten)
    ]


def _require_fresh(model: nn.Module, call: str) -> None:
    for norm in model.modules():
        if not isinstance(norm, nn.BatchNorm2d):
            continue
        new = nn.BatchNorm2d(norm.num_features)
        if not all(map(is_close, norm.buffers(), new.buffers())):
            raise Wrong(
                "statistics_changed",
                f"{call} is brand new, yet its batch norm has already learnt from a batch.",
                "In training mode, batch norm updates its running statistics from anything that "
                "passes through it, a dummy image included. `no_grad()` does not stop that.",
            )
    if not all(module.training for module in model.modules()):
        raise Wrong(
            "left_in_eval",
            f"Part of {call} starts in evaluation mode.",
            "A loop that trusts a new model to be in training mode would never update its batch "
            "norm. If you changed the mode, change it back.",
        )


@exercise.core("The head fits images of 32 by 32")
def larger(factory: Factory) -> None:
    examine(factory, 1, 32, 32, 10)


@exercise.visible("It still fits 28 by 28, and fits colour images of 28 by 48")
def others(factory: Factory) -> None:
    examine(factory, 1, 28, 28, 10)
    examine(factory, 3, 28, 48, 10)
