"""The rule for `ranks-hang`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel

from torchclinic.examination.observe.events import Crash, Forward, Model
from torchclinic.examination.observe.ranks import Ranks, ranks_text
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.places import Place
from torchclinic.words import count

_WHY = (
    "A collective returns only when every rank has called it. Under DistributedDataParallel, "
    "`backward()` is a collective too."
)
_IN_EVALUATION = (
    "To evaluate on only some ranks, call `model.module`, because a call of the wrapper may wait "
    "for the other ranks."
)
_IN_A_COLLECTIVE = (
    "Make every rank run the same collectives in the same order. Move a call such as "
    "`dist.all_reduce` or `dist.barrier` out of any `if` that depends on the rank."
)
_IN_TRAINING = (
    "Give every rank the same number of batches, as a `DistributedSampler` does, or put the loop "
    "inside `with model.join():`. Do not let one rank skip a batch, or leave the loop, alone."
)


class RanksHang(Rule):
    """The ranks wait for each other for ever.

    The run stands still with no error, until a timeout ends it many minutes later. The usual causes
    are a collective inside `if rank == 0`, and ranks that have different numbers of batches. Only
    `clinic examine` can find this. It ends the run once every rank has left or has been idle in a
    collective for some seconds, and gives the line at which each rank waited. If a rank has
    already exited, the others may raise "Connection closed by peer" instead of waiting.
    """

    kind = "ranks-hang"
    family = Family.DISTRIBUTED
    lesson = "11"
    needs = ("loop",)
    between_looks = True

    def start(self) -> None:
        self.ranks = self.use(Ranks)
        self._batches = 0  # how many a wrapper has been given in training
        self._called_a_wrapper = self._has_ended = False
        self._failed_at: Place | None = None  # where a wrapper's exchange may have raised

    def model_returned(
        self, model: Model, part: nn.Module, forward: Forward, inputs: Any, output: Any
    ) -> None:
        self._called_a_wrapper = isinstance(part, DistributedDataParallel) and forward.with_graph
        self._batches += self._called_a_wrapper

    def look_ended(self, program_ended: bool) -> None:
        self._has_ended = program_ended

    def crashed(self, crash: Crash) -> None:
        if self.ranks.wrapper_that_raised(crash) and crash.layers[-1][0].training:
            self._batches += 1
            self._failed_at = crash.place
        elif self._called_a_wrapper and crash.call and crash.call.name == "backward":
            self._failed_at = crash.place

    def summary_for_ranks(self) -> Any:
        observer = self.observer
        wrappers = [each for each in observer.layers if isinstance(each, DistributedDataParallel)]
        if wrappers:
            doing = "training" if wrappers[0].training else "evaluating"
        else:
            doing = "training" if observer.in_backward else "other"
        return {
            "waiting_at": observer.waiting_at,
            "doing": doing,
            "steps": observer.steps,
            "batches": self._batches,
            "failed_at": self._failed_at,
            "has_ended": self._has_ended and not self.ranks.has_joined,
        }

    def compare_ranks(self, summaries: Mapping[int, Any]) -> None:
        if waiting := [summary for summary in summaries.values() if summary["waiting_at"]]:
            self._report_hang(summaries, waiting)
        else:
            self._explain_lost_peer(summaries)

    def _explain_lost_peer(self, summaries: Mapping[int, Any]) -> None:
        """With gloo, a rank that waits for a rank that has exited raises an error."""
        ended = [(each["batches"], rank) for rank, each in summaries.items() if each["has_ended"]]
        batches, early_rank = min(ended, default=(0, 0))
        for rank, summary in summaries.items():
            if summary["failed_at"] and 0 < batches < summary["batches"]:
                saw = (
                    f"Rank {early_rank} ended its program after batch {batches}. Rank {rank} "
                    f"needed it for batch {summary['batches']}, and raised an error."
                )
                place = Place(*summary["failed_at"])
                finding = self.finding(True, "", place, saw=saw, why=_WHY, fix=_IN_TRAINING)
                self.report(replace(finding, explains_error=True))

    def _report_hang(self, summaries: Mapping[int, Any], waiting: list[Any]) -> None:
        groups = defaultdict[str, list[int]](list)
        for rank, summary in sorted(summaries.items()):
            place = summary["waiting_at"] and Place(*summary["waiting_at"])
            doing = f"waited at {place} (`{place.code}`)" if place else "had left"
            groups[f"{doing} after {count(summary['steps'], 'step')}"].append(rank)
        saw = [f"{ranks_text(ranks).capitalize()} {doing}." for doing, ranks in groups.items()]
        culprit, fix = _diagnose(waiting)
        place = Place(*culprit["waiting_at"])
        self.report(self.finding(True, "", place, saw=" ".join(saw[:4]), why=_WHY, fix=fix))


def _diagnose(waiting: list[Any]) -> tuple[Any, str]:
    """Return the summary of the rank whose line is likeliest to be wrong, and the advice."""
    by_doing = {summary["doing"]: summary for summary in reversed(waiting)}
    if "evaluating" in by_doing:
        return by_doing["evaluating"], _IN_EVALUATION
    if "other" not in by_doing:
        return by_doing["training"], _IN_TRAINING
    if "training" not in by_doing:
        return by_doing["other"], _IN_A_COLLECTIVE
    # A stray collective looks the same as a rank that reached a sound one early.
    early = "If every rank does run this line, then one rank has reached it too early."
    fix = f"{_IN_A_COLLECTIVE} {early} {_IN_TRAINING}"
    return by_doing["other"], fix
