"""The rule for `last-batch-only`."""

from typing import Any

from torch import nn

from torchclinic.examination.observe.epochs import Epochs, LoaderPass
from torchclinic.examination.observe.events import Backward, Forward, Model
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place

ENOUGH_BATCHES = 3


class LastBatchOnly(Rule):
    """`backward()` stands after the loop over the batches, so only the last batch is learned from.

    This is a slip in the indentation. There is no error, but the model takes one step in each
    epoch, and the loss falls very slowly. A loop that adds up its batches' losses is not reported.
    """

    kind = "last-batch-only"
    family = Family.LOOP
    lesson = "08"
    needs = ("loop",)
    explains_away = ("wrong-mode", "kept-graph")

    def start(self) -> None:
        self.epochs = self.use(Epochs)
        self._uses_earlier_batches: set[Place | None] = set()  # lines that call `backward()`

    def reset_look(self) -> None:
        self._pass: LoaderPass | None = None
        self._calls: dict[int, list[Forward]] = {}  # by the number of the batch

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        current = self.epochs.current
        if current and not current.is_finished and forward.with_graph and forward.training:
            if current is not self._pass:
                self._pass, self._calls = current, {}
            self._calls.setdefault(current.batches, []).append(forward)

    def after_backward(self, backward: Backward) -> None:
        loader_pass, calls = self._pass, self._calls
        if not loader_pass or not loader_pass.is_finished:
            return
        self.reset_look()
        used = [number for number, batch in calls.items() if any(call.used for call in batch)]
        place = backward.place
        if used and used != [max(calls)]:  # A loop that picks its worst batch may pick the last.
            self._uses_earlier_batches.add(place)
        if len(calls) >= ENOUGH_BATCHES and used == [max(calls)] and not loader_pass.is_training:
            self.report(
                self.finding(
                    True,
                    "",
                    place,
                    saw=f"The loop at {loader_pass.place} ran the model on {len(calls)} batches. "
                    "This `backward()` came after that loop, and reached only the last batch.",
                    why="Each batch replaces the result of the batch before it, so the model "
                    "learns nothing from the others.",
                    fix="Indent the loss, `backward()` and `step()`, so that they are inside the "
                    "loop over the batches.",
                    still_holds=lambda: place not in self._uses_earlier_batches,
                )
            )
