"""What three exercises ask of a copy: it is independent, it is equal, and the model is unharmed."""

from functools import partial

from support.figures import sharing
from support.probe import Facts, threw
from support.reports import called, differences, listed, mode, modules, tensors
from torchclinic.checks import Wrong, is_close


def require_copy(facts: Facts, maker: str, advice: str = "") -> None:
    """`maker` names the code that made the copy, and `advice` explains sharing, if there is any."""
    if "error" in facts:
        raise threw(maker, facts["error"])
    if "copy" not in facts:
        raise Wrong(
            "empty",
            f"{maker} returned a pointer to nothing.",
            "`std::dynamic_pointer_cast<T>` gives null unless the object really is a `T`. "
            "Which class is the object, and which is only its holder?",
        )
    _require_independent(facts, advice)
    if changes := differences(facts["model_before"], facts["model"]):
        raise Wrong(
            "changes_model",
            f"Making the copy changed the model: {changes[0]}.",
            "`const` does not reach through to the layers and their tensors. "
            "Which of your lines writes to the model's side?",
        )
    _require_same_outputs(facts)


def _require_independent(facts: Facts, advice: str) -> None:
    model, copy = facts["model"], facts["copy"]
    figure = partial(sharing, {"model": model, "copy": copy})
    written = tensors(facts["copy_after_write"])
    moved = [
        name
        for name, tensor in tensors(facts["copy_before_write"]).items()
        if tensor["values"] != written[name]["values"]
    ]
    if not moved:
        return
    saw = f"We added 1 to the model's tensors, and the copy's {listed(moved)} changed too."
    ours = {module["address"] for _, module in modules(model)}
    if any(module["address"] in ours and tensors(module) for _, module in modules(copy)):
        why = "A layer that was not made afresh is one layer, however many modules point at it."
        raise Wrong("shared_layers", saw, advice or why, figure)
    if tensors(copy, "parameters").keys() & moved:
        why = (
            "A `Tensor` is a pointer too. Assigning it, `detach()` and `set_data()` all give a "
            "second way to the same storage."
        )
        raise Wrong("shared_parameters", saw, advice or why, figure)
    why = "Buffers are state as well: a batch norm writes to its own on every training step."
    raise Wrong("shared_buffers", saw, advice or why, figure)


def _require_same_outputs(facts: Facts) -> None:
    if "copy_output_error" in facts:
        raise threw("The copy's `forward`", facts["copy_output_error"])
    if not is_close(facts["copy_output"], facts["model_output"]):
        raise _why_outputs_differ(facts)
    if not is_close(facts.get("copy_output_after_write"), facts["copy_output"]):
        raise Wrong(
            "hidden_link",
            "We added 1 to the model's tensors, and the copy's output changed.",
            "Its `forward` still reaches a tensor of the model's that it has not registered.",
        )


def _why_outputs_differ(facts: Facts) -> Wrong:
    saw = "On the same input, the copy's output differs from the model's."
    model, copy = facts["model"], facts["copy"]
    ours, theirs = list(modules(model)), list(modules(copy))
    if len(ours) != len(theirs) or len(tensors(model)) != len(tensors(copy)):
        return Wrong(
            "parts_lost",
            f"{saw} The model has {len(ours) - 1} layers and {len(tensors(model))} tensors, "
            f"and the copy has {len(theirs) - 1} and {len(tensors(copy))}.",
            "Does your code handle every kind of layer, or only those that it knows by name?",
        )
    for kind in ("parameters", "buffers"):
        pairs = zip(tensors(model, kind).items(), tensors(copy, kind).values(), strict=False)
        if lost := [name for (name, a), b in pairs if not is_close(b["values"], a["values"])]:
            return Wrong(
                f"{kind}_lost",
                f"{saw} It has other values in {listed(lost)}.",
                f"A layer that is built afresh starts afresh. What carries the {kind} over?",
            )
    for (path, a), (_, b) in zip(ours[1:], theirs[1:], strict=True):
        if a["training"] != b["training"] and not a["children"] and "Linear" not in a["type"]:
            return Wrong(
                "mode_changed",
                f"{saw} In the model, {called(path, a)} is in {mode(a)} mode, and in the copy it "
                f"is in {mode(b)} mode.",
                "Dropout and batch norm compute different things in the two modes, and `train()` "
                "and `eval()` switch every layer beneath the module that you call them on.",
            )
    return Wrong("outputs_differ", saw, "Its tensors are equal. Is each layer the same kind?")
