"""Exercise 3: get a trial's settings to the layers that they are meant for."""

from collections.abc import Callable
from copy import deepcopy

from torch import nn

from support.configs import differences, dotted, entries, listed
from support.figures import search_grid
from support.fixtures import Config, Detector, make_config, widths
from support.search import Trial, run_search
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, require_type

exercise = Exercise(
    "apply_trial",
    "Repair the search",
    names=("apply_trial",),
    hints=(
        "In a new cell, print what the starter returns for one trial, with "
        "`print(json.dumps(config, indent=2))`. Does any setting appear twice?",
        "Follow the keys that `Detector.__init__` reads, one by one. Then follow the keys that "
        "each line of the starter writes. Where do the two routes part?",
        "Two lines have the same fault, and only one of them causes a crash.",
    ),
)

Apply = Callable[[Config, Trial], object]
TRIAL = {"latent_size": 16, "hidden_size": 64, "lr": 0.01}


def examine(apply: Apply, defaults: Config, trial: Trial, expected: Config) -> Config:
    """Judge the model that the result builds, and then the result itself."""
    before = deepcopy(defaults)
    config = require_type(apply(defaults, dict(trial)), dict, "The result", "a config dict")
    if changed := differences(defaults, before):
        raise Wrong(
            "defaults_changed",
            f"Your function changed the defaults: {listed(changed)}.",
            "The next trial would start from this one's settings. `dict(d)` and `d.copy()` copy "
            "the outermost dict alone, and share every dict inside it.",
        )
    why = "If you replace a whole dict to change one entry, its other entries go with it."
    with diagnose(Wrong("cannot_build", "`Detector` could not be built from your config.", why)):
        model = Detector(config)
    _require_layers(apply, model, config, trial, before)

    if extra := [dotted(path) for path in entries(config) if path not in entries(expected)]:
        raise Wrong(
            "unread_key",
            f"The model is right, but your config has a new entry, `{extra[0]}`.",
            "Nothing reads it. The next person to change it will wonder why nothing happens.",
        )
    if wrong := differences(config, expected):
        raise Wrong(
            "other_setting",
            f"For the trial `{trial}`, {listed(wrong)}.",
            "The trial decides its three settings. All else comes from the defaults passed in.",
        )
    return config


def _require_layers(
    apply: Apply, model: Detector, config: Config, trial: Trial, defaults: Config
) -> None:
    def figure() -> object:
        return search_grid(run_search(apply, epochs=1), "Your search")

    latent, hidden = widths(model)
    first = model.disc[0]
    assert isinstance(first, nn.Linear)
    asked = f"The trial asked for a latent size of {trial['latent_size']}"
    if latent != trial["latent_size"]:
        why = "Holding the encoder still stops the crash by giving up the search."
        raise Wrong("latent_ignored", f"{asked}, and the encoder's is {latent}.", why, figure)
    if first.in_features != latent:
        saw = f"{asked}. The encoder has it, and the discriminator expects {first.in_features}."
        why = "Where does `Detector` read that number, and where does your function write it?"
        default = widths(Detector(defaults))
        if first.in_features != default[0]:
            why = "The discriminator takes whatever the encoder gives, in every trial."
            raise Wrong("input_not_linked", saw, why, figure)
        if hidden == default[1] and len(entries(config)) == len(entries(defaults)) + 2:
            raise NotAttempted(saw, why, figure)
        raise Wrong("still_crashes", saw, why, figure)
    if hidden != trial["hidden_size"]:
        raise Wrong(
            "hidden_ignored",
            f"This trial runs, but it asked for a hidden size of {trial['hidden_size']} and the "
            f"discriminator was built with {hidden}.",
            "No other layer has to agree with that width, so no error will ever tell you. "
            "How does the number get from the trial to `Detector`?",
            figure,
        )


@exercise.core("The trial's settings reach the model, and nothing else changes")
def one_trial(apply: Apply) -> None:
    examine(apply, make_config(), TRIAL, make_config(16, 64, 0.01))


@exercise.visible("A trial that never crashed gets its settings too")
def default_latent_size(apply: Apply) -> None:
    trial = {"latent_size": 10, "hidden_size": 32, "lr": 0.01}
    examine(apply, make_config(), trial, make_config(10, 32, 0.01))
