"""A watched run is the unwatched one, however long it goes on."""

import gc
import threading
import traceback
import weakref
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import torchclinic as clinic
from torchclinic import torch_internals
from torchclinic.devices.selftest import self_test_once
from torchclinic.examination.observe import observer
from torchclinic.examination.observe.listener import Listener, after
from torchclinic.examination.observe.non_finite_origins import NonFiniteOrigins
from torchclinic.examination.observe.observer import Observer
from torchclinic.examination.rules.stale_gradients import StaleGradients


def kinds(report):
    return [(finding.kind, finding.level) for finding in report.findings]


def small():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1))


def train(model, steps, optimizer=None, call=None, clear=True):
    optimizer = optimizer or torch.optim.Adam(model.parameters())
    losses = []
    for _ in range(steps):
        x = torch.randn(6, 4, device=next(model.parameters()).device)
        if clear:
            optimizer.zero_grad()
        loss = F.l1_loss((call or model)(x), x[:, :1], weight=x[:, 1:2].abs())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return [losses, model.state_dict(), optimizer.state_dict()["state"]]


def with_fused_evaluation():
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    with torch.no_grad():
        return model(torch.randn(3, 5, 16))


def with_workers():
    loader = DataLoader(TensorDataset(torch.randn(12, 4)), 6, shuffle=True, num_workers=1)
    model = small()
    optimizer = torch.optim.Adam(model.parameters())
    return [train(model, 2, optimizer, lambda _, x=x: model(x)) for (x,) in loader]


def with_a_closure():
    model, x = small(), torch.randn(6, 4)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        (loss := model(x).square().mean()).backward()
        return loss

    return [optimizer.step(closure).detach() for _ in range(4)]


def in_parallel():
    with clinic.gpus(2):
        return train(nn.DataParallel(small().cuda()), 3)[0]


def wrapped(wrap):
    return lambda: train(model := small(), 34, call=wrap(model))


RUNS = {
    "past the close look": lambda: train(small(), 40),
    "fused evaluation": with_fused_evaluation,
    "workers": with_workers,
    "closure": with_a_closure,
    "DataParallel": in_parallel,
    "checkpointed": wrapped(lambda m: lambda x: checkpoint(m, x, use_reentrant=False)),
    "autocast": wrapped(lambda m: torch.autocast("cpu", torch.bfloat16)(m)),
    "compiled model": wrapped(lambda m: torch.compile(m, backend="aot_eager")),
    "compiled function": wrapped(lambda m: torch.compile(lambda x: m(x) * 2, backend="aot_eager")),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RUNS)
def test_a_watched_run_is_bit_for_bit_the_same(name, capsys):
    results = []
    for watching in (nullcontext(), clinic.watch()):
        torch.manual_seed(0)
        with watching as report:
            outcome = RUNS[name]()
        results.append([outcome, torch.get_rng_state()])
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert kinds(report) == []
    assert [reason for reason in report.skipped if "our check" in reason] == []
    assert "Torch Clinic" not in capsys.readouterr().out


def test_an_error_is_explained_and_let_through_as_it_was(capsys):
    frames = []
    for watching in (nullcontext(), clinic.watch()):
        with (
            pytest.raises(RuntimeError, match="cannot be multiplied") as raised,
            watching as report,
        ):
            train(nn.Sequential(nn.Linear(4, 8), nn.Linear(9, 1)), 1)
        frames.append([frame.name for frame in traceback.extract_tb(raised.tb)])
    assert frames[0] == frames[1]
    assert kinds(report) == [("shape-mismatch", "bug")]
    assert "expects 9 features, but was given 8" in capsys.readouterr().err


def test_it_leaves_torch_as_it_was():
    before = dict(vars(nn.Module)), dict(vars(torch.optim.Optimizer))
    with pytest.raises(KeyboardInterrupt), clinic.watch(), clinic.watch():
        train(small(), 1)
        raise KeyboardInterrupt
    assert (dict(vars(nn.Module)), dict(vars(torch.optim.Optimizer))) == before
    assert torch_internals.function_modes() == []


def test_a_fault_of_ours_does_not_reach_the_run(monkeypatch):
    monkeypatch.setattr(StaleGradients, "after_step", lambda *_: 1 / 0)
    with clinic.watch() as report:
        assert len(train(small(), 3)[0]) == 3
    assert len(report.skipped) == 1 and "ZeroDivisionError" in report.skipped[0]


def test_after_its_close_look_it_hears_no_calls_and_keeps_nothing():
    with clinic.watch():
        model = small()
        optimizer = torch.optim.Adam(model.parameters())
        for steps in (40, 10, 200):
            gc.collect()
            objects = len(gc.get_objects())
            for _ in range(steps):
                train(model, 1, optimizer)
            assert torch_internals.function_modes() == []
        gc.collect()
        assert len(gc.get_objects()) - objects < 50
        state = weakref.ref(optimizer)
        del optimizer
        gc.collect()
        assert state() is None


def test_a_close_look_follows_only_some_of_a_datasets_operations(monkeypatch):
    class Scaled(TensorDataset):
        def __getitem__(self, row):
            return self.tensors[0][row].tanh()

    heard = []
    monkeypatch.setattr(observer, "MOST_CALLS_IN_LOADERS", 20)
    monkeypatch.setattr(NonFiniteOrigins, "torch_called", lambda _, call: heard.append(call.name))
    model = small()
    with clinic.watch():
        for x in DataLoader(Scaled(torch.randn(120, 4)), 30):
            model(x).sigmoid().mean().backward()
    assert 0 < heard.count("tanh") <= 10 and heard.count("sigmoid") == 4


def test_a_function_that_keeps_its_locals_finds_them_as_they_were():
    def main(rate):
        settings = locals()
        model = small()
        train(model, 2)
        return settings

    with clinic.watch():
        assert main(0.1) == {"rate": 0.1}


def forgets_to_train(model, optimizer):
    model.eval()
    with torch.no_grad():
        model(torch.randn(6, 4))
    train(model, 3, optimizer)


def diverges(model, optimizer):
    with torch.no_grad():
        model[0].weight[0, 0] = torch.nan
    train(model, 3, optimizer)


def replaces_a_layer(model, optimizer):
    model[3] = nn.Linear(8, 1)
    train(model, 3, optimizer)


LATE = {
    "wrong-mode": forgets_to_train,
    "non-finite": diverges,
    "stale-optimizer": replaces_a_layer,
    "stale-gradients": lambda model, optimizer: train(model, 4, clear=False),
}


@pytest.mark.parametrize("kind", LATE)
def test_a_bug_that_begins_late_is_found(kind):
    model = small()
    optimizer = torch.optim.Adam(model.parameters())
    with clinic.watch() as report:
        train(model, 45, optimizer)
        LATE[kind](model, optimizer)
    assert kinds(report) == [(kind, "bug")]


def test_a_pass_with_a_graph_after_the_training_is_no_bug():
    model = nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    with clinic.watch() as report:
        train(model, 45, optimizer)
        for each in (model, nn.Linear(4, 1)):
            each(torch.randn(6, 4))
    assert kinds(report) == []


def test_a_replica_makes_no_new_layer():
    with clinic.gpus(2), clinic.watch() as report:
        model = nn.Sequential(nn.Linear(4, 1)).cuda()
        optimizer = torch.optim.SGD(nn.Linear(4, 1).parameters(), lr=0.1)
        for _ in range(2):
            model(x := torch.randn(6, 4).cuda()).sum().backward()
            optimizer.step()
        with torch.no_grad():
            nn.DataParallel(model)(x)
    assert set(kinds(report)) == {("stale-optimizer", "bug")}


def test_a_simulation_may_end_inside_a_watch():
    with pytest.raises(RuntimeError), clinic.watch() as report, clinic.gpus(1):
        train(model := nn.Linear(4, 1).cuda(), 2)
        model(torch.randn(6, 4))
    assert "(1, 4) on cuda:0" in report.findings[0].saw
    assert not [reason for reason in report.skipped if "our check" in reason]


def test_no_renaming_is_advised_that_would_break_the_keys_that_match():
    model = nn.ModuleDict({"opening": nn.Linear(2, 2), "head": nn.Linear(2, 2)})
    state = {key.lstrip("o"): value for key, value in model.state_dict().items()}
    (finding,) = clinic.examine(model, checkpoint=state).findings
    assert "`pening.weight` to `opening.weight`" in finding.fix


def test_a_long_run_is_warned_before_it_ends(capsys):
    with clinic.watch():
        train(small(), 31, clear=False)
        assert "stale-gradients" in capsys.readouterr().err


def test_examining_inside_a_watch_disturbs_neither():
    with clinic.watch() as outer:
        train(model := small(), 2)
        inner = clinic.examine(nn.Sequential(nn.Linear(4, 8), nn.Linear(9, 1)), torch.randn(6, 4))
        train(model, 2)
    assert (kinds(outer), kinds(inner)) == ([], [("shape-mismatch", "bug")])


def test_a_loop_with_no_optimizer_is_measured_in_backward_passes():
    model, x = nn.Linear(3, 1), torch.randn(8, 3)
    with clinic.watch() as report:
        for _ in range(5):
            model.zero_grad()
            F.mse_loss(model(x), x[:, :1]).backward()
            with torch.no_grad():
                for weight in model.parameters():
                    weight -= 0.1 * weight.grad
    assert report.verdict == "clean"
    assert "It saw 5 backward passes (no optimizer step)" in str(report)


def test_a_traceback_is_reported_without_colour_codes():
    with pytest.raises(ValueError, match="bold"), clinic.watch() as report:
        raise ValueError("a \x1b[1mbold\x1b[0m word")
    assert report.error.endswith("ValueError: a bold word\n")


def test_it_says_when_it_saw_no_training():
    with clinic.watch() as report:
        thread = threading.Thread(target=train, args=(small(), 2))
        thread.start()
        thread.join()
    assert "no backward pass" in report.skipped[0]


def test_the_first_simulated_gpus_of_a_process_may_start_inside_a_watch(monkeypatch):
    monkeypatch.setenv("CLINIC_DEVICE", "simulated")
    self_test_once.cache_clear()
    with clinic.watch() as report, clinic.gpus(2):
        model = nn.Linear(2, 1).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(10):
            optimizer.zero_grad()
            model(torch.ones(3, 2).cuda()).square().mean().backward()
            optimizer.step()
    assert report.findings == []


def test_a_listener_may_subscribe_to_a_function_that_the_observer_patches_too():
    heard = []

    class Subscriber(Listener):
        between_looks = True

        def optimizer_met(self, info, optimizer):
            heard.append("met")

        @after("torch.optim:Optimizer.add_param_group")
        def group_added(self, call):
            heard.append("added")

    observer = Observer(["loop"], runs_eagerly=True)
    observer.add(Subscriber)
    with observer.observing():
        torch.optim.SGD(nn.Linear(1, 1).parameters())
    assert heard == ["met", "added"]
