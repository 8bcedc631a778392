"""A grid search as a plain loop, which notes what each trial really built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from support.fixtures import Config, build, make_config, training, widths

Trial = dict[str, Any]
CRASHED, WRONG, RIGHT = "crashed", "wrong settings", "right"


@dataclass
class Run:
    """What became of one trial. `built` is the latent and hidden size that its weights had."""

    trial: Trial
    built: tuple[int, int] | None = None
    losses: list[float] = field(default_factory=list)
    error: str = ""

    @property
    def asked(self) -> tuple[int, int]:
        return self.trial["latent_size"], self.trial["hidden_size"]

    @property
    def outcome(self) -> str:
        if self.error:
            return CRASHED
        return RIGHT if self.built == self.asked else WRONG


def grid(
    latent_sizes: Sequence[int] = (6, 10, 16, 20), hidden_sizes: Sequence[int] = (32, 64, 128, 256)
) -> list[Trial]:
    return [
        {"latent_size": latent, "hidden_size": hidden, "lr": 0.01}
        for latent in latent_sizes
        for hidden in hidden_sizes
    ]


def run_search(configure: Callable[[Config, Trial], Any], epochs: int = 2) -> list[Run]:
    """Train on `configure(defaults, trial)` for each trial. A crash ends only its own trial."""
    runs = [Run(trial) for trial in grid()]
    for run in runs:
        try:
            config = configure(make_config(), dict(run.trial))
            model = build(config)
            run.built = widths(model)
            run.losses = list(training(model, config, epochs))
        except Exception as error:
            run.error = f"{type(error).__name__}: {error}"
    return runs
