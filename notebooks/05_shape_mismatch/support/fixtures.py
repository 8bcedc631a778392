"""The lesson's model, its config, its data and its training loop."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Config = dict[str, Any]


def make_config(
    latent_size: int = 10,
    hidden_size: int = 128,
    lr: float = 0.003,
    *,
    features: int = 24,
    batch_size: int = 4,
) -> Config:
    """A whole config, written out from nothing. With no arguments, the project's defaults."""
    return {
        "model": {
            "autoencoder": {
                "name": "mlp",
                "params": {"input_size": features, "latent_size": latent_size},
            },
            "disc": {
                "name": "mlp",
                "params": {"input_size": latent_size, "hidden_size": hidden_size},
            },
        },
        "train": {"lr": lr, "batch_size": batch_size},
    }


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Detector(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        auto = config["model"]["autoencoder"]["params"]
        disc = config["model"]["disc"]["params"]
        self.encoder = mlp(auto["input_size"], 48, auto["latent_size"])
        self.decoder = mlp(auto["latent_size"], 48, auto["input_size"])
        self.disc = mlp(disc["input_size"], disc["hidden_size"], 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        code = self.encoder(x)
        return self.decoder(code), self.disc(code)


def widths(model: Detector) -> tuple[int, int]:
    """The latent size and the discriminator's hidden size, read from the weights."""
    return len(model.get_parameter("encoder.2.bias")), len(model.get_parameter("disc.0.bias"))


def readings(features: int = 24) -> tuple[Tensor, Tensor]:
    """64 rows of sensor readings, and a column that is 1 for those from a faulty machine."""
    generator = torch.Generator().manual_seed(0)
    causes = torch.randn(64, 12, generator=generator)
    mixing = torch.randn(12, features, generator=generator) / 12**0.5
    return causes @ mixing, (causes[:, :1] + causes[:, 1:2] > 0).float()


def build(config: Config) -> Detector:
    """Every trial starts from the same seed, so that only its settings can make a difference."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return Detector(config)


def training(model: Detector, config: Config, epochs: int = 4) -> Iterator[float]:
    """Train, and yield the loss on all the data after each epoch."""
    x, faulty = readings(config["model"]["autoencoder"]["params"]["input_size"])
    optimizer = torch.optim.Adam(model.parameters(), lr=config["train"]["lr"])

    def loss(rows: Tensor) -> Tensor:
        rebuilt, logits = model(x[rows])
        verdicts = functional.binary_cross_entropy_with_logits(logits, faulty[rows])
        return functional.mse_loss(rebuilt, x[rows]) + verdicts

    everything = torch.arange(len(x))
    for _ in range(epochs):
        for rows in everything.split(config["train"]["batch_size"]):
            optimizer.zero_grad()
            loss(rows).backward()
            optimizer.step()
        yield loss(everything).item()


def train(config: Config, epochs: int = 4) -> list[float]:
    """Build the model that `config` describes, train it, and return each epoch's loss."""
    return list(training(build(config), config, epochs))
