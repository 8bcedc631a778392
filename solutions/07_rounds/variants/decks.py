"""Draw the recipes of a deck, and write each as the pattern that `support/cases.py` reads."""

import importlib
import pkgutil
import re
from collections import Counter
from collections.abc import Container
from functools import cache
from itertools import permutations
from random import Random
from typing import Any

from variants.bodies import BODIES
from variants.contract import PROMISES
from variants.decoys import DECOYS
from variants.names import NAMES
from variants.pieces import Bug, DoesNotFit, Level, Task
from variants.recipe import Planted, Recipe
from variants.styles import AGENT, STYLES

# Every student's round has bugs of the same levels, which is what makes the sets equally hard.
ROUNDS: tuple[tuple[Level, ...], ...] = (
    ("loud",),
    ("silent",),
    ("loud", "silent"),
    ("loud", "silent", "quiet"),
)
PRACTICE, MARKED = 60, 100  # patterns for each round
LINES = range(40, 81)  # of code, not counting empty ones
ACTIVATIONS = {"torch.tanh": "tanh", "F.gelu": "GELU", "F.silu": "SiLU"}
OPTIMIZERS = {
    "Adam({}, lr=0.01)": "Adam with learning rate 0.01",
    "AdamW({}, lr=0.005)": "AdamW with learning rate 0.005",
    "Adamax({}, lr=0.01)": "Adamax with learning rate 0.01",
    "SGD({}, lr=0.03, momentum=0.9)": "SGD with learning rate 0.03 and momentum 0.9",
}
LESSONS = {
    1: "Lesson 1, on what an optimizer holds",
    2: "Lesson 2, on devices and replicas",
    3: "Lesson 3, on the module tree and the graph",
    4: "Lesson 4, on state dicts",
    5: "Lesson 5, on shapes",
}


def _defined_in(package: str, name: str) -> list[Any]:
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [getattr(importlib.import_module(module.name), name) for module in modules]


TASKS: list[Task] = _defined_in("variants.tasks", "TASK")
BUGS: list[Bug] = _defined_in("variants.bugs", "BUG")
GUISES = [Planted(bug, guise) for bug in BUGS for guise in bug.guises]


@cache
def practice() -> list[Recipe]:
    return _draw(Random("practice"), PRACTICE, ())


def marked(secret: str) -> list[Recipe]:
    return _draw(Random(secret), MARKED, {recipe.signature for recipe in practice()})


def _draw(random: Random, count: int, taken: Container[tuple[str, ...]]) -> list[Recipe]:
    recipes: dict[str, Recipe] = {}
    for number, levels in enumerate(ROUNDS, 1):
        while len(recipes) < number * count:
            used = Counter(planted.guise.name for r in recipes.values() for planted in r.bugs)
            bugs = _bugs(random, levels, used)
            # Some bugs fit few programs, and would be rare if each misfit drew new bugs.
            tries = (_recipe(random, bugs) for _ in range(30))
            if recipe := next((r for r in tries if r.signature not in taken and _fits(r)), None):
                recipes.setdefault(recipe.program(bugs), recipe)
    return list(recipes.values())


def _bugs(random: Random, levels: tuple[Level, ...], used: Counter[str]) -> tuple[Planted, ...]:
    """Each can be mended, and seen to be, while the others remain."""
    while True:
        pairs = [random.sample([p for p in GUISES if p.guise.level == at], 2) for at in levels]
        chosen = [min(pair, key=lambda planted: used[planted.guise.name]) for pair in pairs]
        if not any(one.bug.promise in other.sways for one, other in permutations(chosen, 2)):
            return tuple(chosen)


def _recipe(random: Random, bugs: tuple[Planted, ...]) -> Recipe:
    task = random.choice(TASKS)
    act, optimizer = random.choice(list(ACTIVATIONS)), random.choice(list(OPTIMIZERS))
    values = {
        "width": random.choice(["12", "16", "20", "24"]),
        "depth": random.choice(["2", "3", "4"]),
        "batch": random.choice(["32", "48", "64"]),
        "decay": random.choice(["0.05", "0.1", "0.2"]),
        "act": act,
        "activation": ACTIVATIONS[act],
        "optimizer_call": optimizer.format("model.parameters()"),
        "optimizer_on_weights": optimizer.format("weights"),
        "optimizer_is": OPTIMIZERS[optimizer],
    }
    style = random.choice([*STYLES, *[AGENT] * 2 * task.has_agents])
    extras = tuple(random.sample(list(PROMISES), 2 if len(bugs) == 1 else 1))
    decoy = random.choice([*DECOYS, {}, {}, {}])
    return Recipe(task, random.choice(BODIES), style, bugs, extras, decoy, values)


def _fits(recipe: Recipe) -> bool:
    if recipe.gpus and any(planted.bug.on_cpu_only for planted in recipe.bugs):
        return False
    if any(promise.excludes in recipe.promises for promise in recipe.promises.values()):
        return False
    try:
        for planted in recipe.bugs:
            recipe.program([planted])
        return len(re.findall(r"(?m)^ *\S", recipe.program(recipe.bugs))) in LINES
    except DoesNotFit:
        return False


def pattern(recipe: Recipe, with_repair: bool) -> dict[str, Any]:
    task, body, style, filled = recipe.task, recipe.body, recipe.style, recipe.filled
    oracle = f"""{task.oracle}
width, depth, batch, outputs, decay = $width, $depth, $batch, $outputs, $decay
vectors = {list(body.vectors)}
advance = lambda w, z, h: {body.oracle}
finish = lambda h, all_h: {body.ends_with}
mislabelled = lambda y: $mislabelled
optimizer = lambda weights: torch.optim.$optimizer_on_weights
"""
    return {
        "round": ROUNDS.index(tuple(planted.guise.level for planted in recipe.bugs)) + 1,
        "task": task.name,
        "names": NAMES | {"Net": task.model_names},
        "complaint": " ".join(
            [task.about, *(planted.guise.complaint for planted in recipe.noticed)]
        ),
        "promises": {name: filled(promise.text) for name, promise in recipe.promises.items()},
        "keep": style.keep,
        "gpus": recipe.gpus,
        "code": recipe.program(recipe.bugs),
        "repair": recipe.program() if with_repair else "",
        "start": style.start,
        "model": style.model,
        "model_only": [name for name, o in recipe.operations.items() if not o.needs_optimizer],
        "oracle": filled(oracle),
        "bugs": [
            {
                "topic": planted.bug.topic,
                "lesson": planted.bug.lesson,
                "promise": planted.bug.promise,
                "sways": sorted(planted.sways),
                "hints": [
                    planted.guise.probe or planted.bug.probe,
                    planted.guise.where,
                    f"{planted.bug.why} {LESSONS[planted.bug.lesson]}, explains it.",
                ],
            }
            for planted in recipe.bugs
        ],
    }
