"""A checkpoint whose keys or shapes are not the model's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from torchclinic.diagnosis.finding import Finding, found
from torchclinic.diagnosis.keys import KeyMatch, match_keys
from torchclinic.diagnosis.observing.events import Crash, Detector
from torchclinic.diagnosis.places import Place, here
from torchclinic.diagnosis.rehearsal import rehearsal
from torchclinic.words import listed

_WRAPPERS = {
    "module.": "`DataParallel` or `DistributedDataParallel`",
    "_orig_mod.": "`torch.compile`",
}


class Loading(Detector):
    looks_for = "checkpoints"
    always = True

    def begin(self) -> None:
        self.loads = WeakIdKeyDictionary()  # for each module, a list that its next load fills

    def weights_loaded(self, module: nn.Module, state: Any, result: Any) -> None:
        """`result` is None if it raised. A second try, or `strict=False`, may allow for that."""
        self.loads.get(module, []).append(True)
        retried = self.loads[module] = []
        if isinstance(state, Mapping) and (not result or all(result)):
            match = match_keys(state, module)
            if not result or match.total("near") or not match.total("matched"):
                for finding in _findings(match, here(), refused=False):
                    level = finding.level if result else "doubt"
                    self.emit(replace(finding, level=level, _stands=lambda: not retried))

    def crashed(self, crash: Crash) -> None:
        if loading := crash.inside.get("load_state_dict"):
            module, state = loading.get("self"), loading.get("state_dict")
            if isinstance(module, nn.Module) and isinstance(state, Mapping):
                for finding in _findings(match_keys(state, module), crash.place, refused=True):
                    self.emit(finding)


def weights_in(checkpoint: Mapping[str, Any], model: nn.Module) -> Mapping[str, Any]:
    """The checkpoint itself, or the part of it that is most like the model."""
    choices = [checkpoint, *(part for part in checkpoint.values() if isinstance(part, Mapping))]

    def likeness(choice: Mapping[str, Any]) -> tuple[int, int, int]:
        match = match_keys(choice, model)
        tensors = sum(isinstance(value, Tensor) for value in choice.values())
        return match.total("matched", "wrong shape", "near"), match.total("matched"), tensors

    return max(choices, key=likeness)


def judge_checkpoint(model: nn.Module, checkpoint: Mapping[str, Any]) -> Iterator[Finding]:
    state = weights_in(checkpoint, model)
    try:
        with rehearsal(model):  # a layer may well accept old names, or keys that are absent
            model.load_state_dict(state)
    except RuntimeError:
        yield from _findings(match_keys(state, model), None, refused=False)


def _findings(match: KeyMatch, place: Place | None, refused: bool) -> Iterator[Finding]:
    if odd := [row for row in match.rows if row.status in ("near", "missing", "unexpected")]:
        edits = {row.edit for row in odd if row.status == "near"}
        saved, wanted = next(iter(edits)) if len(edits) == 1 else ("", "")
        wrapper = _WRAPPERS.get(saved or wanted)
        why = "A key is the path of attribute names to a weight, and must match to the letter. "
        why += f"{wrapper} adds `{saved or wanted}` to each. " if wrapper else ""
        why += "With `strict=False`, a weight that has no match silently stays random."
        yield found(
            "checkpoint-keys",
            refused or bool(wrapper) or not match.total("matched", "wrong shape"),
            odd[0].name + f" and {len(odd) - 1:,} more" * (len(odd) > 1),
            place,
            saw=f"{match.finding}.",
            why=why,
            fix=_repair(match, saved, wanted),
            evidence=match,
        )
    if misfits := [row for row in match.rows if row.shapes_differ and row.status != "near"]:
        row = misfits[0]
        yield found(
            "checkpoint-shapes",
            True,
            row.name + f" and {len(misfits) - 1:,} more" * (len(misfits) > 1),
            place,
            saw=f"`{row.name}` is {row.saved_shape} in the checkpoint, and {row.wanted_shape} in "
            "the model." + f" In all, {len(misfits):,} shapes differ." * (len(misfits) > 1),
            why="The model was built with other sizes than the one that was saved. Even "
            "`strict=False` refuses a weight of the wrong shape.",
            fix="Build the model with the saved sizes. Or, to start that layer afresh, take "
            f"{listed(row.name for row in misfits)} out of the dict and pass `strict=False`.",
            evidence=match,
        )


def _repair(match: KeyMatch, saved: str, wanted: str) -> str:
    near = [row for row in match.rows if row.status == "near"]
    if match.nested_under is not None:
        return f"Load `checkpoint[{match.nested_under!r}]`, not the whole dict."
    for rename, key in (
        (lambda k: k.removeprefix(saved), f"k.removeprefix({saved!r})"),
        (lambda k: wanted + k, f"{wanted!r} + k"),
        (lambda k: k.replace(saved, wanted, 1), f"k.replace({saved!r}, {wanted!r}, 1)"),
    ):
        if near and all(rename(r.saved) == r.wanted for r in match.rows if r.saved and r.wanted):
            return f"Rename the keys as you load: `{{{key}: v for k, v in state.items()}}`."
    if near:
        return f"Rename the keys as you load, such as `{near[0].saved}` to `{near[0].wanted}`."
    return (
        "Build the model as it was when it was saved. If you mean to load only a part, pass "
        "`strict=False`, and read the `missing_keys` that it returns."
    )
