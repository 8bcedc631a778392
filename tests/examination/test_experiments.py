"""The experiments of `batch-mixing` and `future-leak`, and the state that they must put back."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torchclinic as clinic
from torchclinic.facts.temporary_copy import temporary_copy

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def watch(model, loss):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    with clinic.watch() as report:
        for _ in range(2):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
    assert not report.obstacles, report
    return report


def levels(report, kind):
    return [finding.level for finding in report.findings if finding.kind == kind]


class Net(nn.Module):
    """A model whose `forward` is the function that it is given."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def centred(net, x):
    hidden = net.first(x)
    return net.last(hidden - hidden.mean(0))


def softmax_over_the_batch(net, x):
    return net.last(net.first(x)).log_softmax(0)


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("batch_size", [4, 6])
@pytest.mark.parametrize("function, level", [(centred, "doubt"), (softmax_over_the_batch, "bug")])
def test_mixing_is_found_however_the_model_is_called(function, level, batch_size, by_name):
    net = Net(function, first=nn.Linear(5, 7), last=nn.Linear(7, 4))
    x, y = torch.randn(batch_size, 5), torch.randint(4, (batch_size,))
    report = watch(net, lambda: F.nll_loss((net.forward if by_name else net)(x), y))
    (finding,) = [finding for finding in report.findings if finding.kind == "batch-mixing"]
    assert finding.level == level and "(0)" in finding.code


@pytest.mark.parametrize(
    "loss, expected",
    [
        (lambda z, y: F.nll_loss(nn.LogSoftmax(0)(z), y), ["bug"]),
        (lambda z, y: F.nll_loss(z.softmax(0).log(), y), ["bug"]),
        (lambda z, y: -(F.one_hot(y, 4) * z.log_softmax(0)).sum(), ["bug"]),
        (lambda z, y: -(z @ z.T).log_softmax(0).diag().mean(), []),
        (lambda z, y: -(z @ torch.randn(4, 6)).log_softmax(0).diag().mean(), []),
        (lambda z, y: -(z[:, 0].log_softmax(0) * y).sum(), []),
        (lambda z, y: F.mse_loss(z.softmax(1).mean(0), torch.full((4,), 0.25)), []),
    ],
)
def test_a_softmax_outside_the_model_is_a_bug_only_over_class_scores(loss, expected):
    net, x, y = nn.Linear(5, 4), torch.randn(6, 5), torch.randint(4, (6,))
    assert levels(watch(net, lambda: loss(net(x), y)), "batch-mixing") == expected


def test_a_graph_layer_that_is_called_by_itself_may_mix_its_nodes():
    def convolve(net, x, edges):
        return net.layer(x.index_add(0, edges[0], x[edges[1]]))

    model = nn.ModuleList([Net(convolve, layer=nn.Linear(5, 4))])
    x, edges, y = torch.randn(6, 5), torch.randint(6, (2, 30)), torch.randint(4, (6,))
    assert watch(model, lambda: F.cross_entropy(model[0](x, edges), y)).findings == []


def test_training_without_a_module_lists_the_experiment_as_skipped():
    weights = nn.ParameterList([torch.randn(5)])
    report = watch(weights, lambda: (torch.randn(6, 5) @ weights[0]).square().mean())
    assert any("`batch-mixing`" in reason for reason in report.skipped)


def test_an_error_of_the_model_in_an_experiment_is_skipped():
    def only_trains(net, x):
        if not net.training:
            raise ValueError("not now")
        return net.layer(x)

    net = Net(only_trains, layer=nn.Linear(5, 4))
    report = watch(net, lambda: net(torch.randn(6, 5)).square().mean())
    assert report.verdict == "clean" and "ValueError" in report.skipped[0]


class Counter:
    __slots__ = ("calls",)


class Stateful(nn.Linear):
    def __init__(self):
        super().__init__(5, 4)
        self.python, self.legacy = random.Random(0), (np.random.RandomState(0),)
        self.totals, self.pair, self.counter = np.zeros(2), (torch.zeros(()),), Counter()
        self.counter.calls = 0
        self.helper = SimpleNamespace(inner=SimpleNamespace(rng=np.random.default_rng(0), n=0))

    def draw(self):
        self.totals += 1
        self.pair[0].add_(1)
        self.counter.calls += 1
        self.helper.inner.n += 1
        drawn = self.python.random(), self.legacy[0].rand(), self.helper.inner.rng.random()
        return *drawn, *self.totals, float(self.pair[0]), self.counter.calls, self.helper.inner.n

    def forward(self, x):
        self.draw()
        return super().forward(x)


def test_examine_and_watch_leave_what_a_model_holds_as_it_was():
    model, twin, x = Stateful(), Stateful(), torch.randn(6, 5)
    clinic.examine(model, x)
    assert model.draw() == twin.draw()
    watch(model, lambda: model(x).square().mean())
    twin.draw(), twin.draw()
    assert model.draw() == twin.draw()


def test_the_random_state_of_a_mocked_mps_is_restored(monkeypatch):
    states = ["before"]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda: states[-1])
    monkeypatch.setattr(torch.mps, "set_rng_state", states.append)
    with temporary_copy(nn.Linear(2, 2)):
        states.append("changed")
    assert states[-1] == "before"


def language_model(mix):
    return Net(
        lambda net, tokens: net.head(mix(net, net.embed(tokens))),
        embed=nn.Embedding(11, 8),
        head=nn.Linear(8, 11),
        both_ways=nn.GRU(8, 4, batch_first=True, bidirectional=True),
        one_way=nn.GRU(8, 8, batch_first=True),
        decoder=nn.GRU(8, 8, batch_first=True),
        conv=nn.Conv1d(8, 8, 3, padding=1),
        wide=nn.Conv1d(8, 8, 3, padding=2),
        attention=nn.MultiheadAttention(8, 2, batch_first=True),
    )


def by_hand(x, diagonal):
    scores = x @ x.mT / 8
    return scores.masked_fill(torch.ones_like(scores).triu(diagonal).bool(), -1e9).softmax(-1) @ x


def masked(net, x, mask):
    return net.attention(x, x, x, attn_mask=mask(torch.ones(x.shape[1], x.shape[1])))[0]


def summary(net, x):
    return net.one_way(x)[0][:, -1:].expand_as(x)


LEAKING = {
    "gru": lambda net, x: net.both_ways(x)[0],
    "conv1d": lambda net, x: net.conv(x.mT).mT,
    "softmax": lambda net, x: by_hand(x, 2),
    "scaled_dot_product_attention": lambda net, x: F.scaled_dot_product_attention(x, x, x),
    "multi_head_attention_forward": lambda net, x: masked(net, x, torch.tril),
}
SOUND = {
    "recurrent": lambda net, x: net.one_way(x)[0],
    "trimmed convolution": lambda net, x: net.wide(x.mT)[..., :-2].mT,
    "attention by hand": lambda net, x: by_hand(x, 1),
    "masked attention": lambda net, x: masked(net, x, lambda ones: ones.triu(1).bool()),
    "autoencoder": lambda net, x: net.decoder(x, net.one_way(x)[1])[0],
    "autoencoder that adds its code": lambda net, x: net.decoder(x + summary(net, x))[0],
    "two-way encoder": lambda net, x: net.decoder(x, net.both_ways(x)[0].mean(1)[None])[0],
}


def next_token_report(mix, shape=(5, 7)):
    net, tokens = language_model(mix), torch.randint(11, shape)
    return watch(net, lambda: F.cross_entropy(net(tokens[:, :-1]).mT, tokens[:, 1:]))


@pytest.mark.parametrize("shape", [(5, 7), (8, 9)])  # In the second, all three axes have size 8.
@pytest.mark.parametrize("call", LEAKING)
def test_the_call_that_lets_the_next_token_through_is_named(call, shape):
    report = next_token_report(LEAKING[call], shape)
    (finding,) = [finding for finding in report.findings if finding.kind == "future-leak"]
    assert finding.level == "bug" and f"`{call}`" in finding.saw


@pytest.mark.parametrize("name", SOUND)
def test_causal_models_and_autoencoders_do_not_leak(name):
    assert levels(next_token_report(SOUND[name]), "future-leak") == []


@pytest.mark.parametrize("task", ["masked", "tagging", "reconstruction"])
def test_other_tasks_may_look_both_ways(task):
    net, tokens = language_model(LEAKING["gru"]), torch.randint(10, (8, 9))
    hidden = torch.rand(8, 9) < 0.3
    inputs, labels = {
        "masked": (tokens.masked_fill(hidden, 10), tokens.masked_fill(~hidden, -100)),
        "tagging": (tokens, tokens % 3),
        "reconstruction": (tokens, tokens),
    }[task]
    assert levels(watch(net, lambda: F.cross_entropy(net(inputs).mT, labels)), "future-leak") == []


@pytest.mark.parametrize("is_masked", [True, False])
def test_a_time_first_encoder_decoder_that_copies_needs_only_its_target_mask(is_masked):
    def translate(net, source, target):
        mask = nn.Transformer.generate_square_subsequent_mask(len(target)) if is_masked else None
        return net.head(net.core(net.embed(source), net.embed(target), tgt_mask=mask))

    core, tokens = nn.Transformer(8, 2, 1, 1, 8), torch.randint(11, (7, 5))
    net = Net(translate, embed=nn.Embedding(11, 8), core=core, head=nn.Linear(8, 11))
    report = watch(
        net, lambda: F.cross_entropy(net(tokens, tokens[:-1]).flatten(0, 1), tokens[1:].flatten())
    )
    assert levels(report, "future-leak") == ([] if is_masked else ["bug"])


def test_examine_finds_a_leak_when_it_is_given_the_loss():
    net, tokens = language_model(LEAKING["gru"]), torch.randint(11, (5, 7))
    report = clinic.examine(
        net, tokens, loss=lambda z: F.cross_entropy(z[:, :-1].mT, tokens[:, 1:])
    )
    assert levels(report, "future-leak") == ["bug"]


def test_a_model_that_returns_its_losses_only_in_training_is_not_blamed_for_an_error():
    def detect(net, x):
        scores = net.layer(x)
        return (scores.square().mean(), scores.abs().mean()) if net.training else scores

    model, x = Net(detect, layer=nn.Linear(4, 3)), torch.randn(8, 4)
    reasons = [r for r in watch(model, lambda: sum(model(x))).skipped if "future-leak" in r]
    assert len(reasons) == 1 and "returns other results in evaluation" in reasons[0]
