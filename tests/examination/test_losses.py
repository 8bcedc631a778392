"""The rules on losses and learning, where a whole program in `cases/` cannot show enough."""

import linecache

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

import torchclinic as clinic
from torchclinic.examination.observe.progress import MOST_POINTS, Progress
from torchclinic.views.drawing.finding_figure import draw

pytestmark = pytest.mark.filterwarnings("ignore")


def train(loss_at, steps, model=None, rate=0.01):
    torch.manual_seed(0)
    model = model or nn.Linear(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), rate)
    for step in range(1, steps + 1):
        loss = loss_at(model, torch.randn(6, 4), step)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def only_finding(*arguments, **options):
    with clinic.watch() as report:
        train(*arguments, **options)
    assert not report.obstacles
    (finding,) = report.findings
    return finding


def squared_error(model, x, step):
    return (model(x) - x[:, :3]).square().mean()


def logarithm(model, x, step):
    first = (model(x).square() + 2).log()
    second = (first * (step != 300)).log()  # the cause
    return (second.exp() + 1).log().mean() + 0 * second.mean()


def missing_value(model, x, step):
    x[0, 0] = torch.nan if step == 300 else 0
    output = model(x)  # the cause
    return output.square().mean()


def empty_mean(model, x, step):
    losses = model(x).square()
    selected = losses[: 0 if step == 300 else 3].mean()  # the cause
    return selected + losses.mean()


def ignored_labels(model, x, step):
    labels = torch.full((6,), -100 if step == 300 else 1)
    return F.cross_entropy(model(x), labels)  # the cause


def steep_root(model, x, step):
    distance = ((model(x).square() + 1) * (step != 299)).sqrt()  # the cause
    return distance.mean()


@pytest.mark.parametrize(
    ("loss_at", "words"),
    [
        (logarithm, "logarithm"),
        (missing_value, "missing"),
        (empty_mean, "no values"),
        (ignored_labels, "no values"),
        (steep_root, "root"),
    ],
)
def test_a_nan_at_step_300_is_traced_to_its_line(loss_at, words):
    finding = only_finding(loss_at, 335)
    assert (finding.kind, finding.level) == ("non-finite", "bug")
    assert "step 300" in finding.saw and words in finding.why
    assert linecache.getline(finding.file, finding.line).endswith("# the cause\n")


def test_a_nan_in_the_very_last_step_is_found():
    assert "step 300" in only_finding(missing_value, 300).saw


def test_weights_that_are_already_nan_are_named():
    model = nn.Sequential(nn.Linear(4, 3))
    nn.init.constant_(model[0].bias, torch.nan)
    finding = only_finding(squared_error, 3, model)
    assert "`model.0.bias`" in finding.saw and "Make the `model`" in finding.fix


@pytest.mark.parametrize("unchanged", [lambda x: x.to("cpu"), torch.Tensor.float])
def test_a_call_that_returns_its_input_is_not_blamed_for_missing_values(unchanged):
    data = torch.randn(6, 4)
    data[2, 1] = torch.nan
    finding = only_finding(lambda model, *_: model(unchanged(data)).square().mean(), 3)
    assert "already held NaN" in finding.saw and "made NaN" not in finding.saw


def test_a_nan_in_validation_is_a_doubt():
    model = nn.Linear(4, 3)
    with clinic.watch() as report:
        train(squared_error, 40, model)
        with torch.no_grad():
            ignored_labels(model.eval(), torch.randn(6, 4), 300).item()
    assert [(f.kind, f.level) for f in report.findings] == [("non-finite", "doubt")]


def test_no_rule_needs_float64(monkeypatch):
    def refuse(_):
        raise TypeError("This device has no float64.")

    monkeypatch.setattr(torch.Tensor, "double", refuse)
    with clinic.watch() as report:
        train(lambda model, x, _: model(x).softmax(1).softmax(1).neg().log().mean(), 2)
    assert {finding.kind for finding in report.findings} == {"non-finite", "double-softmax"}
    assert not report.obstacles


class FailsLikeCuda(TorchFunctionMode):
    """A loss with a bad label returns, and every operation after it raises."""

    has_failed = False

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if self.has_failed and getattr(func, "__name__", "") in ("mul", "min", "max", "sum"):
            raise RuntimeError("CUDA error: device-side assert triggered")
        if func is F.cross_entropy:
            self.has_failed = True
            return torch.zeros((), dtype=torch.int64)
        return func(*args, **(kwargs or {}))


def test_a_bad_label_is_named_before_cuda_fails():
    labels = torch.tensor([0, 1, 2, 7, 1, 2])
    with pytest.raises(RuntimeError), FailsLikeCuda(), clinic.watch() as report:
        train(lambda model, x, _: F.cross_entropy(model(x), labels).mul(2), 1)
    finding = report.findings[0]
    assert finding.kind == "target-out-of-range" and "from 0 to 7" in finding.saw
    assert finding.explains_error


def test_examine_calls_weights_that_are_all_zero_a_bug():
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
    for weight in model.parameters():
        nn.init.zeros_(weight)
    report = clinic.examine(model, torch.randn(6, 4))
    assert [(f.kind, f.level) for f in report.findings] == [("equal-weights", "bug")]


@pytest.mark.parametrize(("rate", "headline"), [(5, "The loss grew"), (0, "never change")])
def test_the_figure_states_the_finding(rate, headline):
    figure = draw(only_finding(squared_error, 25, rate=rate).evidence)
    assert headline in figure.description
    assert [axes.get_ylabel() for axes in figure.axes] == ["loss", "size of update"]


@pytest.mark.slow
def test_the_history_of_a_long_run_is_bounded(monkeypatch):
    monkeypatch.setattr("torchclinic.examination.observe.progress.STEPS_BETWEEN_LOSSES", 1)
    histories = []
    monkeypatch.setattr(Progress, "run_ended", lambda self: histories.extend(self.losses.values()))
    with clinic.watch():
        train(squared_error, 1000)
    (history,) = histories
    assert len(history.points) <= MOST_POINTS and {1, 1000} <= set(history.points)


def test_a_late_nan_is_found_where_only_some_losses_are_read(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    finding = only_finding(missing_value, 335)
    assert (finding.kind, finding.level) == ("non-finite", "bug")
