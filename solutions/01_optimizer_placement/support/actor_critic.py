"""Exercise 6: two networks share parameters, and each parameter is stepped once."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import nn
from torch.optim import Optimizer

from support.figures import links
from support.records import listing, record
from support.verdicts import compares_objects, starter_shows
from torchclinic import device
from torchclinic.checks import Exercise, Wrong, diagnose, is_close, require_type

Make = Callable[[nn.Module, nn.Module, float, float], object]

exercise = Exercise(
    "actor_critic",
    "One trunk, two networks",
    names=("make_optimizers",),
    hints=(
        "There are three kinds of parameter here: the actor's own, the shared ones and the "
        "critic's own. Two kinds train at the same rate.",
        "Names do not tell you what is shared: both networks have a `head.weight`, and those are "
        "different parameters. Values do not tell you either. What does?",
        "`id(p)` is the same for two references only if they lead to the same object.",
    ),
)


def on_one_trunk() -> tuple[nn.Module, nn.Module]:
    trunk = nn.Sequential(nn.Linear(4, 16), nn.Tanh())
    actor = nn.Sequential(OrderedDict(trunk=trunk, head=nn.Linear(16, 3)))
    critic = nn.Sequential(OrderedDict(trunk=trunk, head=nn.Linear(16, 1)))
    return actor, critic


def require_stepped_once(
    make: Make, actor: nn.Module, critic: nn.Module, actor_lr: float, critic_lr: float
) -> None:
    # A shared parameter is named once, after the actor, because the actor comes first.
    both = nn.ModuleDict({"actor": actor, "critic": critic}).to(device())
    before = _parameters(both)
    overlap = Wrong(
        "groups_overlap",
        "Two groups of one optimizer were given the same parameter.",
        "Within one optimizer, torch notices. Which group should the shared parameters be in?",
    )
    with (
        compares_objects(),
        diagnose(overlap, ValueError, match="more than one parameter group"),
    ):
        optimizers = _require_adams(make(actor, critic, actor_lr, critic_lr))
    if _parameters(both) != before:
        raise Wrong(
            "networks_changed",
            "Your function replaced, changed or froze some of the networks' parameters.",
            "The trunk is shared on purpose, so that both losses teach it. Change only who "
            "steps it.",
        )

    found = [record(both, optimizer) for optimizer in optimizers]
    names = [name for name, _ in both.named_parameters()]
    times = {name: sum(len(one.groups[name]) for one in found) for name in names}
    if twice := [name for name in names if times[name] > 1]:
        saw = f"One round of steps would repeat the update of {listing(twice)}."
        if all(len(one.groups[twice[0]]) <= 1 for one in found):
            why = "Two optimizers hold what is shared, and neither knows of the other."
            raise Wrong("in_two_optimizers", saw, why, links(both, optimizers))
        why = "A parameter that is listed twice is stepped twice, even within one optimizer."
        raise Wrong("listed_twice", saw, why, links(both, optimizers))
    if never := [name for name in names if not times[name]]:
        raise Wrong(
            "never_stepped",
            f"No optimizer holds {listing(never)}.",
            "A shared parameter still needs one owner. And one that only has the same name, "
            "shape or values as another is not shared at all.",
            links(both, optimizers),
        )
    for name, settings in (item for one in found for item in one.settings.items()):
        whose, wanted = ("actor", actor_lr) if name.startswith("actor.") else ("critic", critic_lr)
        if not is_close(settings["lr"], wanted, atol=0):
            raise Wrong(
                "wrong_rate",
                f"`{name}` trains at {settings['lr']}, and should train at `{whose}_lr`, {wanted}.",
                "All that the actor uses, shared or not, takes the actor's rate. The rest takes "
                "the critic's.",
                links(both, optimizers),
            )


def _parameters(model: nn.Module) -> list[tuple[str, int, bool, object]]:
    named = model.named_parameters(remove_duplicate=False)
    return [(name, id(p), p.requires_grad, p.tolist()) for name, p in named]


def _require_adams(result: object) -> list[Optimizer]:
    result = list(result) if isinstance(result, tuple) else result
    if isinstance(result, Optimizer):
        raise Wrong(
            "not_a_list",
            "You return an optimizer by itself.",
            "One optimizer will do, but the training loop expects it in a list.",
        )
    optimizers = require_type(result, list, "The result", "a list of optimizers")
    for item in optimizers:
        if not isinstance(item, torch.optim.Adam) or isinstance(item, torch.optim.AdamW):
            raise Wrong("not_adam", f"The list holds a `{type(item).__name__}`, not an `Adam`.")
    if not optimizers:
        raise Wrong("never_stepped", "The list is empty, so nothing would train.")
    return optimizers


@exercise.core("Every parameter is stepped once, at its own rate")
def stepped_once(make: Make) -> None:
    with starter_shows("in_two_optimizers"):
        require_stepped_once(make, *on_one_trunk(), actor_lr=0.01, critic_lr=0.05)
