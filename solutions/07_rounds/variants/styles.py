"""Spell the neutral code as a flat script, as functions, or as a class."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from textwrap import dedent, indent

from variants.pieces import Operation

Operations = dict[str, Operation]  # by name, `$build` first


@dataclass(frozen=True)
class Style:
    name: str
    spell: Callable[[Operations, str], list[str]]  # the operations and the main block
    start: str = ""  # what to call for a model in training; nothing, if the module is one
    model: str = ""  # the attribute that then holds it; none, if the functions pass it round
    keep: str = ""  # names that the contract must mention


def _flat(operations: Operations, main: str) -> list[str]:
    build, *others = (operation.code for operation in operations.values())
    blocks = ["torch.manual_seed(0)\n" + dedent(build.partition("\n")[2])]
    for code in others:
        assigned = ", ".join(dict.fromkeys(re.findall(r"(\$model|\$optimizer) = ", code)))
        blocks.append(code.replace(":\n", f":\n    global {assigned}\n", 1) if assigned else code)
    blocks.append(main.replace("    torch.manual_seed(0)\n    $build()\n", ""))
    return [_held_as(block, "model", "optimizer") for block in blocks]


def _functions(operations: Operations, main: str) -> list[str]:
    both = "$model, $optimizer"
    blocks = [o.code + f"\n    return {both}" * o.may_replace for o in operations.values()]
    text = "\0".join([*blocks, main])
    for name, operation in operations.items():
        given = "" if name == "$build" else both if operation.needs_optimizer else "$model"
        if operation.may_replace:
            text = text.replace(f"    {name}(", f"    {both} = {name}(")
        if given:
            text = text.replace(f"{name}(", f"{name}({given}, ").replace(", )", ")")
    return _held_as(text, "model", "optimizer").split("\0")


def _class(kind: str, instance: str, model: str, optimizer: str, extra: str = "") -> Style:
    def spell(operations: Operations, main: str) -> list[str]:
        methods = "\n\n".join(operation.code for operation in operations.values()) + extra
        methods = re.sub(r"(?m)^(def \S+\()", r"\1self, ", methods).replace(", )", ")")
        methods = methods.replace("$build", "__init__")
        main = main.replace("$build()", f"{instance} = {kind}()")
        for name in operations:
            methods = re.sub(rf"(?<!def ){re.escape(name)}\(", f"self.{name}(", methods)
            main = main.replace(f"{name}(", f"{instance}.{name}(")
        methods = _held_as(methods, f"self.{model}", f"self.{optimizer}")
        main = _held_as(main, f"{instance}.{model}", f"{instance}.{optimizer}")
        return [f"class {kind}:\n{indent(methods, '    ')}", main]

    return Style(instance, spell, kind, model, f"the {instance}'s `{model}`")


def _held_as(code: str, model: str, optimizer: str) -> str:
    return re.sub(r"\$optimizer\b", optimizer, re.sub(r"\$model\b", model, code))


STYLES = (
    Style("flat", _flat, model="model", keep="the global `model`"),
    Style("functions", _functions, start="$build", keep="what its functions return"),
    _class("$Trainer", "trainer", "model", "optimizer"),
)
AGENT = _class(
    "$Agent",
    "agent",
    "net",
    "opt",
    """

def act(x):
    with torch.no_grad():
        logits = $model(x.to(DEVICE))
    return torch.distributions.Categorical(logits=logits).sample()""",
)
