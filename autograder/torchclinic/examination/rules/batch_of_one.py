"""The rule for `batch-of-one`."""

from dataclasses import dataclass

from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.observe.epochs import Epochs
from torchclinic.examination.observe.events import Call, Crash, FunctionCall
from torchclinic.examination.observe.listener import after
from torchclinic.examination.observe.lone_samples import LoneSamples
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, here

FEWEST_CALLS = 4
_LARGER_BATCHES = (
    "Train with a `batch_size` of 8 or more. If that does not fit in memory, replace the batch "
    "norm with `nn.GroupNorm`. Accumulating gradients does not help."
)


@dataclass
class _Training:
    """The batches that one batch norm has been trained on."""

    place: Place | None
    calls: int = 0
    most_samples: int = 0


class BatchOfOne(Rule):
    """A batch norm is trained on one sample at a time.

    With one value for each channel, torch raises "Expected more than 1 value per channel when
    training", often at the last batch of the first epoch. With images there is no error, but the
    model may do much worse after `eval()` than it did in training. That case is only a doubt.
    """

    kind = "batch-of-one"
    family = Family.STATE
    lesson = "08"
    needs = ("inputs",)
    call_names = frozenset({"batch_norm"})

    def start(self) -> None:
        self.epochs, self.lone_samples = self.use(Epochs), self.use(LoneSamples)
        self._loader_lines = WeakIdKeyDictionary()
        self._layers = WeakIdKeyDictionary()
        self._reported: set[Place | None] = set()

    @after("torch.utils.data:DataLoader.__init__")
    def loader_made(self, call: FunctionCall) -> None:
        self._loader_lines[call.args[0]] = here()

    def _loader_line(self) -> Place | None:
        """Return the line that made the DataLoader that is now giving batches, if there is one."""
        current = self.epochs.current
        if current is None or current.is_finished:
            return None
        return self._loader_lines.get(current.loader, current.place)

    def torch_called(self, call: Call) -> None:
        if not call.layers or call.argument(1, "running_mean") is None or not call.results:
            return
        training = self._layers.get(layer := call.layers[-1])
        if call.argument(5, "training"):
            if call.results[0].requires_grad:
                training = training or _Training(self._loader_line() or call.place)
                training.calls += 1
                training.most_samples = max(training.most_samples, len(call.results[0]))
                self._layers[layer] = training
        elif training and training.calls >= FEWEST_CALLS and training.most_samples == 1:
            self._report_single_samples(call.layer, training)

    def _report_single_samples(self, layer: str, training: _Training) -> None:
        if training.place in self._reported:
            return
        self._reported.add(training.place)
        self.report(
            self.finding(
                False,
                layer,
                training.place,
                saw=f"The batch norm `{layer}` is trained on one sample at a time, and is then "
                "used in evaluation mode.",
                why="In training each sample is normalised by its own mean and spread, which hides "
                "them from the later layers. In evaluation mode running averages are used, so "
                "those layers get values that they have never seen.",
                fix=_LARGER_BATCHES,
                still_holds=lambda: training.most_samples == 1,
            )
        )

    def crashed(self, crash: Crash) -> None:
        purpose = self.lone_samples.purpose(crash)
        if purpose not in ("training", "unknown"):
            return
        line, current = self._loader_line(), self.epochs.current
        saw = "A batch norm in training mode was given a batch of one sample."
        if line and current and current.loader.batch_size != 1 and purpose == "training":
            saw = "The last batch of this DataLoader has one sample, and it reached a batch norm."
            fix = "Pass `drop_last=True` to the DataLoader for training."
        elif purpose == "training":
            fix = "Skip a batch that has only one sample, with `if len(x) == 1: continue`."
        else:
            fix = f"To predict, call `eval()` first. {_LARGER_BATCHES}"
        self.report(
            self.finding(
                True,
                "",
                line or crash.place,
                saw=saw,
                why="In training mode a batch norm divides by the spread of the batch, and one "
                "sample has no spread.",
                fix=fix,
            )
        )
