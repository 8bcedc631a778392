"""The rule for `model-rebuilt`."""

import re

from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import FunctionCall, OptimizerInfo
from torchclinic.examination.observe.listener import after
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, places_in, running

# A loop over a list of numbers is a search for the best number of epochs.
_EPOCH_LOOP = re.compile(r"for _?epoch(_\w+)? in .*(range|tqdm|bar|progress)")
MOST_LINES_IN_A_LOOP = 100


class ModelRebuilt(Rule):
    """The model is made again in every epoch, and so forgets what it has learned.

    The loss starts from the same high value in each epoch. We know the loop over the epochs only by
    the name of its variable, so it is a doubt. Folds and trials, which need new models, are not
    reported, and nor is a new model in an epoch that loads a checkpoint.
    """

    kind = "model-rebuilt"
    family = Family.LOOP
    lesson = "08"
    needs = ("loop",)
    between_looks = True

    def start(self) -> None:
        self._made_at = WeakIdKeyDictionary()  # the lines that were running, by weight
        self._latest_built: tuple[Place, ...] = ()
        self._loaded_at_step = 0

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        return other.kind == "optimizer-rebuilt"

    @after("torch.nn:Linear.__init__", "torch.nn:Conv2d.__init__")
    def layer_made(self, call: FunctionCall) -> None:
        if self.observer.steps > self._loaded_at_step and not call.failed:
            self._made_at[call.args[0].weight] = places_in(running())

    @after("torch.nn:Module.load_state_dict")
    def weights_loaded(self, call: FunctionCall) -> None:
        self._made_at.clear()
        self._loaded_at_step = self.observer.steps

    def before_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        follows_its_like, self._latest_built = info.built == self._latest_built, info.built
        if info.steps or not follows_its_like or not info.tensors:
            return
        for place in self._made_at.get(info.tensors[0], ()):
            if loop := _epoch_loop_around(place):
                self.report(
                    self.finding(
                        False,
                        "",
                        place,
                        saw=f"This line makes a new model in each pass of the loop at {loop}.",
                        why="A new model has new random weights, so the earlier epochs are lost.",
                        fix="Make the `model` and its optimizer once, before the loop.",
                    )
                )


def _epoch_loop_around(place: Place) -> Place | None:
    numbers = range(place.line - 1, max(0, place.line - MOST_LINES_IN_A_LOOP), -1)
    lines = (Place(place.file, number) for number in numbers)
    return next((p for p in lines if _EPOCH_LOOP.match(p.code) and p.encloses(place)), None)
