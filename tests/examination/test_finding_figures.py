"""In a notebook, a watched loop's findings get the timeline or the ranges that show their fault."""

import gc
import weakref
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import torchclinic as clinic
from torchclinic import display
from torchclinic.examination.observe import first_calls
from torchclinic.examination.report import Report
from torchclinic.facts.loop_timeline import TimelineRecorder
from torchclinic.facts.training_history import TrainingHistory
from torchclinic.facts.value_ranges import RangeRecorder
from torchclinic.views.drawing.finding_figure import draw


@pytest.fixture(autouse=True)
def in_notebook(monkeypatch):
    monkeypatch.setattr(display, "in_notebook", lambda: True)
    monkeypatch.setattr(Report, "show_in_notebook", lambda _: None)
    torch.manual_seed(0)


def small(middle=None):
    return nn.Sequential(nn.Linear(4, 8), middle or nn.ReLU(inplace=True), nn.Linear(8, 2))


def train(model, calls, times=4, batches=None):
    """Make the named calls `times` times."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    other = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.01)
    scaler, batches = torch.amp.GradScaler("cpu"), iter(batches or [])

    def loss():
        x = next(batches, torch.randn(8, 4, device=model[0].weight.device))
        return F.cross_entropy(model(x), (x[:, 0] > 0).long())

    actions = {
        "clear": lambda: optimizer.zero_grad(),
        "backward": lambda: loss().backward(),
        "scaled": lambda: scaler.scale(loss()).backward(),
        "clip": lambda: nn.utils.clip_grad_norm_(model.parameters(), 0.01),
        "step": lambda: optimizer.step(),
        "other_step": lambda: other.step(),
        "scaler_step": lambda: (scaler.step(optimizer), scaler.update()),
    }
    for call in calls.split() * times:
        actions[call]()


def evidence_of(kind, *arguments, **keywords):
    with clinic.watch() as report:
        train(*arguments, **keywords)
    assert [reason for reason in report.skipped if "our check" in reason] == []
    (finding,) = [finding for finding in report.findings if finding.kind == kind]
    return finding.evidence


@pytest.mark.parametrize(
    ("kind", "calls", "title"),
    [
        ("stale-gradients", "backward step", "Step 2 uses the gradient of backward pass 1 again."),
        ("erased-gradients", "backward clear step", "The gradient of backward pass 1 is cleared"),
        ("erased-gradients", "clear backward clear backward step", "The gradient of backward pass"),
        ("misplaced-clipping", "clear scaled clip scaler_step", "Clipping cuts a gradient that"),
        # This loop also reuses its gradients, but the figure is about its own finding.
        ("misplaced-clipping", "backward step clip", "Clipping runs when there is no new gradient"),
        ("never-stepped", "backward clear", "The first 12 calls make 4 forward passes, 4 backward"),
    ],
)
def test_a_timeline_states_the_fault_of_its_finding(kind, calls, title):
    assert draw(evidence_of(kind, small(), calls)).description.startswith(title)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_timeline_holds_the_first_calls_and_copies_only_a_small_model(is_large, monkeypatch):
    monkeypatch.setattr(first_calls, "MOST_COPIED_VALUES", 10 if is_large else 100)
    calls = evidence_of("stale-gradients", small(), "backward step").calls
    assert [call.name for call in calls] == ["model(x)", "loss.backward()", "optimizer.step()"] * 3
    steps = calls[2::3]
    assert [call.passes for call in steps] == [(1,), (1, 2), (1, 2, 3)]
    moved = [None if is_large else pytest.approx(c.gradient_norm / 100, rel=1e-3) for c in steps]
    assert [call.moved for call in steps] == moved


@pytest.mark.parametrize("calls", ["backward step other_step", "backward " * 8 + "step"])
def test_there_is_no_timeline_for_two_optimizers_or_for_a_fault_after_its_rows(calls):
    assert evidence_of("stale-gradients", small(), calls, 3) is None


def test_a_timeline_is_recorded_on_a_simulated_gpu():
    with clinic.watch() as report, clinic.gpus(1):
        train(small().cuda(), "backward step")
    moves = [call.moved > 0 for call in report.findings[0].evidence.calls]
    assert moves == [False, False, True] * 3


def dead_model():
    model = small()
    nn.init.constant_(model[0].bias, -20)
    return model


def test_a_dead_layer_has_the_ranges_of_the_optimizers_steps():
    ranges = evidence_of("dead-layer", dead_model(), "clear backward backward step", 5)
    assert [layer.name for layer in ranges.layers] == ["input", "model.0", "model.1", "model.2"]
    assert (ranges.steps, ranges.subject) == (5, "model.0")
    dead, last = ranges.layers[1], ranges.layers[3]
    assert dead.values[4].high < -15 and dead.gradients[4].size == 0 < last.gradients[4].size
    assert draw(ranges).description == "The relu after model.0 is off."
    assert ranges.subtitle == f"At step 5, the output of model.0 spans {dead.values[4]}."


def test_a_dead_layer_keeps_its_loss_curve_with_two_optimizers():
    evidence = evidence_of("dead-layer", dead_model(), "clear backward step other_step", 9)
    assert isinstance(evidence, TrainingHistory)


class Root(nn.Module):
    def forward(self, x):
        return (x + 50).sqrt()


@pytest.mark.parametrize(
    ("value", "place"),
    [(1e4, "the output of layer model.1 (Root)"), (torch.nan, "the model's input")],
)
def test_the_ranges_end_at_the_step_that_a_nan_finding_names(value, place):
    batches = [torch.randn(8, 4), torch.randn(8, 4), torch.full((8, 4), value)]
    with clinic.watch() as report:
        train(small(Root()), "clear backward step", 5, batches)
    (finding,) = [finding for finding in report.findings if finding.kind == "non-finite"]
    assert finding.saw.startswith("The loss is NaN at step 3.") and finding.evidence.steps == 3
    title = f"The model first meets a NaN at step 3, in {place}."
    assert draw(finding.evidence).description == title


def test_a_harmless_nan_in_the_input_is_not_drawn_as_the_cause():
    model = small(Root())
    model.register_forward_pre_hook(lambda _, args: args[0].nan_to_num(1e4))
    batches = [torch.full((8, 4), torch.nan)]
    assert evidence_of("non-finite", model, "clear backward step", 2, batches) is None


@pytest.mark.slow
def test_recording_changes_no_number_and_ends_with_the_close_look():
    states = []
    for watching in (nullcontext(), clinic.watch()):
        torch.manual_seed(0)
        with watching:
            train(model := small(nn.Dropout()), "clear scaled clip scaler_step", 31)
            kinds = (TimelineRecorder, RangeRecorder)
            gc.collect()
            assert not any(type(thing) in kinds for thing in gc.get_objects())
        states.append([model.state_dict(), torch.get_rng_state()])
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_a_report_with_a_timeline_does_not_keep_the_model():
    reference = weakref.ref(model := small())
    evidence = evidence_of("stale-gradients", model, "backward step")
    del model
    gc.collect()
    assert evidence.calls and reference() is None


def test_nothing_is_recorded_outside_a_notebook(monkeypatch):
    monkeypatch.setattr(display, "in_notebook", lambda: False)
    for recorder in (TimelineRecorder, RangeRecorder):
        monkeypatch.setattr(recorder, "__init__", lambda *_, **__: 1 / 0)
    assert evidence_of("stale-gradients", small(), "backward step") is None


def test_a_fault_in_recording_costs_only_the_figure(monkeypatch):
    monkeypatch.setattr(TimelineRecorder, "after_step", lambda _: 1 / 0)
    with clinic.watch() as report:
        train(small(), "backward step")
    assert [(f.kind, f.evidence) for f in report.findings] == [("stale-gradients", None)]
    assert report.obstacles == [] and "ZeroDivisionError" in report.skipped[0]
