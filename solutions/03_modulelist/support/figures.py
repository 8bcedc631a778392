"""The lesson's own figure: what the model owns, beside what the loss was computed from."""

from typing import Any

from torch import Tensor, nn

from torchclinic.views import style

ROW, BOX, TOP = 0.34, 0.26, 0.42
OWNER, TENSORS, STEPS = 0.0, 2.55, 5.6  # the left edges of the three columns
OWNER_WIDTH, TENSORS_WIDTH, STEPS_WIDTH = 1.65, 2.2, 1.7


def two_records(model: nn.Module, loss: Tensor) -> Any:
    """Draw the weights between `model.parameters()` and the graph of a loss with no branches."""
    names = _names(model)
    owned = {id(parameter) for parameter in model.parameters()}
    steps = _steps(loss)
    weights = [weight for _, used in steps for weight in used]
    known = sum(id(weight) in owned for weight in weights)
    height = TOP + ROW * sum(max(len(used), 1.3) for _, used in steps)
    card = style.new_diagram(
        f"backward() reaches {len(weights)} tensors, and the optimizer is given {known}",
        height=height,
        note="Addmm is a linear layer's multiply and add. Its weight's transpose is left out.",
    )
    card.text(OWNER, 0.15, "The module tree", bold=True)
    card.text(STEPS, 0.15, "The autograd graph", bold=True)

    y = TOP
    middles: list[float] = []
    owned_rows: list[float] = []
    for label, used in steps:
        span = ROW * max(len(used), 1.3)
        middle = y + span / 2
        card.box(STEPS, middle - BOX / 2, STEPS_WIDTH, BOX, label, mono=True, size=8.5)
        if middles:
            centre = STEPS + STEPS_WIDTH / 2
            card.arrow((centre, middle - BOX / 2), (centre, middles[-1] + BOX / 2))
        middles.append(middle)
        for index, weight in enumerate(used):
            row = y + (index + 0.5) * span / len(used)
            is_owned = id(weight) in owned
            tone = style.GOOD if is_owned else style.BAD
            text = f"{tone.mark} {names.get(id(weight), 'a tensor')}"
            top = row - BOX / 2
            card.box(TENSORS, top, TENSORS_WIDTH, BOX, text, tone=tone, dashed=not is_owned)
            card.arrow((STEPS, middle), (TENSORS + TENSORS_WIDTH, row), curved=True)
            if is_owned:
                owned_rows.append(row)
            else:
                card.text(TENSORS - 0.12, row, "no path to it", color=tone.ink, align="right")
        y += span

    middle = sum(owned_rows) / len(owned_rows) if owned_rows else height - ROW
    label = "model.parameters()"
    card.box(OWNER, middle - BOX / 2, OWNER_WIDTH, BOX, label, tone=style.GOOD, mono=True, size=8.5)
    for row in owned_rows:
        card.arrow((OWNER + OWNER_WIDTH, middle), (TENSORS, row), color=style.GOOD.ink, curved=True)
    return card.figure


def _names(model: nn.Module) -> dict[int, str]:
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    for attribute, value in vars(model).items():
        for index, layer in enumerate(value if isinstance(value, list) else []):
            if isinstance(layer, nn.Module):
                for name, parameter in layer.named_parameters():
                    names.setdefault(id(parameter), f"{attribute}[{index}].{name}")
    return names


def _steps(loss: Tensor) -> list[tuple[str, list[Tensor]]]:
    """Each operation from the input to the loss, with the weights that it used."""
    steps = []
    node: Any = loss.grad_fn
    while node is not None:
        sources = [source for source, _ in node.next_functions if source is not None]
        sources = [s.next_functions[0][0] if s.name() == "TBackward0" else s for s in sources]
        steps.append((node.name(), [s.variable for s in sources[::-1] if hasattr(s, "variable")]))
        node = next((s for s in sources if not hasattr(s, "variable")), None)
    return steps[::-1]
