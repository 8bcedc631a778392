"""The Ray Tune program. `ray_tune.py` runs it, in a scratch folder that is also its home."""

import json
import os
import sys
from pathlib import Path
from typing import Any

EPOCHS = 4


def run_trial(settings: dict[str, Any]) -> None:
    """Ray calls this in a worker process, once for each trial."""
    from ray import tune

    from support.fixtures import build, training, widths

    model = build(settings["trial"]["config"])
    latent, hidden = widths(model)
    losses = []
    for loss in training(model, settings["trial"]["config"], EPOCHS):
        losses.append(loss)
        tune.report({"loss": loss, "losses": list(losses), "built": [latent, hidden]})


def search(name: str, configs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    trials = [{"number": number, "config": config} for number, config in enumerate(configs)]
    results: Any = tune.Tuner(
        run_trial,
        param_space={"trial": tune.grid_search(trials)},
        tune_config=tune.TuneConfig(
            metric="loss",
            mode="min",
            scheduler=ASHAScheduler(max_t=EPOCHS, grace_period=1, reduction_factor=2),
            max_concurrent_trials=1,  # so that ASHA decides the same way every time
            reuse_actors=True,  # a new worker has to import torch
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(name=name, storage_path=str(Path.cwd() / "results"), verbose=0),
    ).fit()
    # A trial that crashes may have no config on record, but ids are numbered in the grid's order.
    return [_report(result) for result in sorted(results, key=lambda result: result.path)]


def _report(result: Any) -> dict[str, Any]:
    metrics = result.metrics or {}
    # Ray's error holds the worker's traceback, which ends with the trial's own message.
    error = str(result.error).strip().splitlines()[-1] if result.error else ""
    return {"built": metrics.get("built"), "losses": metrics.get("losses", []), "error": error}


def main() -> None:
    switches = ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    prepared = (Path.home() / "ray_bootstrap_config.yaml").exists()
    if not prepared or any(os.environ.get(switch) != "0" for switch in switches):
        sys.exit("Run this through support.ray_tune.tune_searches, which keeps Ray on loopback.")

    import ray

    searches = json.loads(Path("searches.json").read_text())
    ray.init(
        address="local",  # a new Ray, never one that is already running
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        num_cpus=1,
        num_gpus=0,
        object_store_memory=100 * 2**20,
    )
    try:
        reports = {name: search(name, configs) for name, configs in searches.items()}
    finally:
        ray.shutdown()
    Path("reports.json").write_text(json.dumps(reports))


if __name__ == "__main__":
    main()
