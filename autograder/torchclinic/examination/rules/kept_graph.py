"""The rule for `kept-graph`."""

import gc
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.events import (
    Backward,
    Call,
    Crash,
    Forward,
    Model,
    OptimizerInfo,
)
from torchclinic.examination.observe.failed_backward import FailedBackward
from torchclinic.examination.observe.graph import Stamp, sources, stamp_on, walk
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place, running, variables
from torchclinic.facts.tensors import tensors_in

# These are numbers of live graphs. A sound loop may hold its first, its best and its last loss.
SUSPICIOUS, CERTAIN = 4, 7


@dataclass
class _Hoard:
    """Graphs that one line has made, and that are alive at the same time."""

    size: int
    holder: str
    place: Place | None


class KeptGraph(Rule):
    """The graphs of earlier steps are kept alive.

    If a loop adds up or stores its losses as tensors, memory grows with every batch until it runs
    out. If it carries a tensor such as a hidden state into the next step, `backward()` raises
    "Trying to backward through the graph a second time". It is a doubt when only a few graphs are
    kept, when we cannot find the variable that keeps them, when that variable may have a fixed
    size, or when nothing is trained on them.
    """

    kind = "kept-graph"
    family = Family.AUTOGRAD
    lesson = "08"
    needs = ("loop",)

    def start(self) -> None:
        self.backward = self.use(FailedBackward)

    def reset_look(self) -> None:
        # The live outputs and losses, by the line that made them.
        self.alive: dict[Place | None, weakref.WeakKeyDictionary[Stamp, Forward | None]] = {}
        self.hoards: dict[Place | None, _Hoard] = {}  # of graphs that no backward pass has used
        self.trained: set[Place | None] = set()
        # A node of an earlier step that the latest backward pass has reached.
        self.reached: Stamp | None = None
        self.boundary: Stamp | None = None  # where this step's graph joins the earlier graph
        self.carried = False  # whether the latest pass went into an earlier step's graph
        self.told = 0  # how many live graphs have been reported
        self.step = 0
        self.steppers: dict[int, OptimizerInfo] = {}  # by the number of steps before theirs
        # For each result: the step that made it, and how many steps its graph spans.
        self.spans: weakref.WeakKeyDictionary[Stamp, tuple[int, int]] = weakref.WeakKeyDictionary()
        self.chain: weakref.ref[Stamp] | None = None

    def torch_called(self, call: Call) -> None:
        for node in filter(None, (result.grad_fn for result in call.results[:1])):
            earlier = [self.spans.get(s) for s in map(stamp_on, sources(node)) if s]
            spans = [span + (step < self.step) for step, span in filter(None, earlier)]
            if stamp := stamp_on(node):
                self.spans.setdefault(stamp, (self.step, max(spans, default=1)))
                if self.spans[stamp][1] >= CERTAIN and not self.told:
                    self.chain = weakref.ref(stamp)

    def _note(self, tensors: list[Tensor], place: Place | None, forward: Forward | None) -> None:
        for tensor in tensors:
            if stamp := stamp_on(tensor.grad_fn):
                self.alive.setdefault(place, weakref.WeakKeyDictionary())[stamp] = forward

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        self._note(tensors_in(output), forward.place, forward)
        unused = {s: f for s, f in self.alive.get(forward.place, {}).items() if f and not f.used}
        size = len(set(unused.values()))
        if size == SUSPICIOUS and forward.place not in self.hoards:
            self.hoards[forward.place] = _Hoard(size, *_holder(next(iter(unused))))
        elif hoard := self.hoards.get(forward.place):
            hoard.size = max(hoard.size, size)

    def before_backward(self, backward: Backward) -> None:
        self._note(backward.losses, backward.place, None)
        old = (s for s in backward.nodes.values() if s and s.used_in is not None)
        self.reached = next((s for s in old if (s.used_in or 0) < backward.step), None)
        self.boundary = next(
            (
                stamp
                for node, stamp in backward.nodes.items()
                if stamp and stamp.used_in is None
                for source in sources(node)
                if (earlier := stamp_on(source)) and earlier.used_in is not None
            ),
            None,
        )

    def after_backward(self, backward: Backward) -> None:
        self.trained |= {
            place
            for place, stamps in self.alive.items()
            if any(s.used_in is not None for s in stamps)
        }
        self.carried, self.reached = self.reached is not None, None

    def after_step(self, info: OptimizerInfo, optimizer: Optimizer) -> None:
        self.step += 1
        self.steppers[self.observer.steps - 1] = info
        chain = self.chain and self.chain()
        if (
            chain
            and chain.used_in is None
            and self.spans[chain][1] >= 2 * CERTAIN
            and not self.told
        ):
            saw = f"One graph has been growing for {self.spans[chain][1]} steps"
            self._hoarded(saw, "", chain.place, settled=False)
            self.told = CERTAIN
        wanted = CERTAIN if self.told else SUSPICIOUS
        if self.told >= CERTAIN or len(self._live_by_step()) < wanted:
            return
        gc.collect()  # A graph that only awaits collection does not count as kept.
        if len(kept := self._live_by_step()) >= wanted:
            self.told = len(kept)
            if self.carried and self.boundary:
                self._carried_over(f"The graphs of {len(kept)} steps are joined into one.", False)
            else:
                saw = f"The graphs of at least {len(kept)} steps are alive at once"
                holder, place = _holder(kept[1])
                will_grow = bool(holder) and not _may_have_a_fixed_size(holder)
                self._hoarded(saw, holder, place, settled=will_grow and self.told >= CERTAIN)

    def _live_by_step(self) -> list[Stamp]:
        """Return one live stamp for each step, from the line and optimizer that have the most.

        The members of an ensemble may each keep their latest graph, and memory does not grow.
        """
        by_step: dict[object, dict[int, Stamp]] = {}
        for place, stamps in self.alive.items():
            for stamp in stamps:
                if (step := stamp.used_in) is not None:
                    by_step.setdefault((place, self.steppers.get(step)), {})[step] = stamp
        return list(max(by_step.values(), key=len, default={}).values())

    def crashed(self, crash: Crash) -> None:
        fault = self.backward.fault
        if not fault or not fault.is_carried_over:
            return
        if not fault.made_once_at:
            self._carried_over("`backward()` fails when it reaches that graph.", True, crash.place)
            return
        self.report(
            self.finding(
                True,
                "",
                fault.made_once_at,
                saw="This line computes a tensor once, with a graph, and more than one step uses "
                f"it. The second `backward()` at {crash.place} fails when it reaches that graph.",
                why="A backward pass frees the graph that it goes through, so each step needs a "
                "graph of its own.",
                fix="If the tensor is fixed data, call `.detach()` on it here. If the weights that "
                "made it should learn, compute it again in each step.",
            )
        )

    @classmethod
    def explains(cls, own: Finding, other: Finding) -> bool:
        # The layer that prepared the data gets gradients only through the kept graph.
        is_side_effect = other.kind == "missing-from-optimizer" and other.level == "doubt"
        return own.explains_error and is_side_effect

    def look_ended(self, program_ended: bool) -> None:
        for place, hoard in self.hoards.items():
            if place not in self.trained and (program_ended or self.trained):
                saw = f"The graphs of {hoard.size} calls that nothing trains on are alive at once"
                self._hoarded(saw, hoard.holder, hoard.place or place, settled=False)

    def _carried_over(self, saw: str, settled: bool, fallback: Place | None = None) -> None:
        made = self.reached.place if self.reached else None
        self.report(
            self.finding(
                settled,
                "",
                self.boundary.place if self.boundary else fallback,
                saw=f"This line uses a tensor from an earlier step, with its graph"
                f"{f' (made at {made})' if made else ''}. {saw}",
                why="A tensor remembers how it was computed, so `backward()` goes on into the "
                "earlier step, whose values have been freed and whose weights have changed.",
                fix="Call `.detach()` on what you carry from one step to the next, such as a "
                "hidden state, or compute it again in each step. Empty a list of such tensors "
                "after each step. `retain_graph=True` is no cure.",
            )
        )

    def _hoarded(self, saw: str, holder: str, place: Place | None, settled: bool) -> None:
        self.report(
            self.finding(
                settled,
                holder,
                place,
                saw=f"{saw}{f', held by `{holder}`' if holder else ''}.",
                why="A loss or an output is not just numbers: it holds the whole graph that "
                "computed it. Adding it up or storing it makes memory grow with every batch.",
                fix="Keep `loss.item()` or `output.detach()` instead, and evaluate inside "
                "`torch.no_grad()`.",
            )
        )


def _may_have_a_fixed_size(holder: str) -> bool:
    """Whether a variable is a window of recent values, or a dict with a slot for each task."""
    value = next((value for name, value in variables(running()) if name == holder), None)
    if isinstance(value, Mapping):
        return sum(isinstance(each, Tensor) for each in value.values()) >= CERTAIN - 1
    return isinstance(value, deque) and value.maxlen is not None


def _holder(stamp: Stamp) -> tuple[str, Place | None]:
    """Return the variable that keeps this stamp's node alive, and the line that made its value."""
    for name, value in variables(running()):
        if issubclass(type(value), nn.Module):
            value = {k: v for k, v in vars(value).items() if not k.startswith("_")}
        elif hasattr(type(value), "__dict__") and type(value).__module__ == "__main__":
            value = getattr(value, "__dict__", value)
        if isinstance(value, deque | list | tuple | Mapping):
            value = list(islice(value.values() if isinstance(value, Mapping) else value, 100))
        for tensor in tensors_in(value)[:100]:
            if any(mark is stamp for _, mark in islice(walk([tensor.grad_fn]), 20_000)):
                return name, getattr(stamp_on(tensor.grad_fn), "place", None)
    return "", stamp.place
