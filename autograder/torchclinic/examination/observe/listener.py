"""The base class of trackers and rules, with one method for each event of a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from torch import Tensor, nn
from torch.optim import Optimizer

from torchclinic.examination.observe.events import (
    Backward,
    Call,
    Crash,
    Forward,
    Model,
    OptimizerInfo,
)

if TYPE_CHECKING:
    from torchclinic.examination.observe.observer import Observer
    from torchclinic.examination.observe.replays import Replay
    from torchclinic.examination.observe.samples import Sample
    from torchclinic.examination.observe.survey import Survey

Tracker = TypeVar("Tracker", bound="Listener")
Method = TypeVar("Method", bound=Callable[..., None])


class Skipped(Exception):
    """A listener raises this to say why it cannot examine something, through no fault of ours."""


def before(*functions: str) -> Callable[[Method], Method]:
    """Call the method with a `FunctionCall` before each call of these Python functions.

    Name a function as `"torch.amp:GradScaler.update"`, or by its alias in `torch_internals`.
    """
    return _subscriber("before", functions)


def after(*functions: str) -> Callable[[Method], Method]:
    """Like `before`, but call the method once the function has returned or raised."""
    return _subscriber("after", functions)


def _subscriber(moment: str, functions: tuple[str, ...]) -> Callable[[Method], Method]:
    def subscribe(method: Method) -> Method:
        vars(method).setdefault("subscriptions", []).extend((moment, f) for f in functions)
        return method

    return subscribe


class Listener:
    """Override the methods for the events that you need.

    A *close look* is a stretch of about 30 steps in which every tensor operation is observed. In
    the *light watch* between close looks, only models, backward passes and steps are observed, and
    only listeners that set `between_looks` are told of them. They must be very cheap.

    A listener must not change the user's tensors, random state or objects. If it raises, it is
    dropped, and the verdict is inconclusive.
    """

    between_looks: ClassVar[bool] = False
    # If this is set, `torch_calling` and `torch_called` get only the calls with these names.
    call_names: ClassVar[frozenset[str] | None] = None
    # Such a tracker hears nothing unless the report will show figures. If it raises, its records
    # are forgotten, and the rules that use it carry on without their figure.
    only_for_figures: ClassVar[bool] = False

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.trackers: list[Listener] = []
        self.start()
        self.reset_look()

    @classmethod
    def title(cls) -> str:
        """Return what the report calls this listener if it fails."""
        return f"the rules that depend on our `{cls.__name__}` tracker"

    def use(self, tracker: type[Tracker]) -> Tracker:
        """Return the shared tracker of this class. It hears of each event before its users do."""
        self.trackers.append(shared := self.observer.tracker(tracker))
        return shared

    def start(self) -> None:
        """Make the records that last for the whole run."""

    def reset_look(self) -> None:
        """Make the records of one close look afresh, and so release the tensors of the last."""

    def torch_calling(self, call: Call) -> None:
        """A tensor operation is about to run. This happens in close looks only."""

    def torch_called(self, call: Call) -> None:
        """A tensor operation has returned. This happens in close looks only."""

    def layer_called(self, layer: nn.Module) -> None:
        """A module is about to run. This happens in close looks only."""

    def layer_returned(self, layer: nn.Module, output: Any) -> None:
        """A module inside another has returned. This happens in close looks only."""

    def model_called(self, model: Model, part: nn.Module, inputs: Any) -> None:
        """The call that `model_returned` describes is about to run, during a close look."""

    def parameter_made(self, layer: nn.Module, parameter: Tensor) -> None:
        """A parameter was registered while a model was running."""

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        """The user's code called `part` of `model`, or all of it. `inputs` is (args, kwargs)."""

    def before_backward(self, backward: Backward) -> None: ...

    def after_backward(self, backward: Backward) -> None: ...

    def gradient_requested(self, tensors: list[Tensor]) -> None:
        """`torch.autograd.grad` is asked for these tensors' gradients, during a close look."""

    def optimizer_met(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        """An optimizer is being made, or was alive when a close look began."""

    def before_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None: ...

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None: ...

    def look_ended(self, program_ended: bool) -> None:
        """A close look is over. Listeners with `between_looks` also get this when the run ends."""

    # Every listener is told of the events below, during a close look or not.

    def crashed(self, crash: Crash) -> None:
        """A finding that is reported from here counts as the explanation of the error."""

    def surveyed(self, survey: Survey) -> None:
        """This follows each close look, with what it showed about every weight."""

    def checkpoint_given(self, model: nn.Module, checkpoint: Mapping[str, Any]) -> None:
        """`examine` was given a checkpoint."""

    def experiment(self, sample: Sample) -> None:
        """The run is over, and a model may now be tried on changed copies of a real batch."""

    def replay_ready(self, replay: Replay) -> None:
        """Like `experiment`, but for all the calls that led from a real batch to its loss."""

    def run_ended(self) -> None:
        """This is the last event before the report is made."""
