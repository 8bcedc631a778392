"""The rule for `checkpoint-keys`."""

from torchclinic.examination.finding import Finding
from torchclinic.examination.observe.loads import Load, Loads
from torchclinic.examination.rule import Family, Rule
from torchclinic.facts.checkpoint_keys import KeyMatch, KeyRow

_WRAPPERS = {
    "module.": "`DataParallel` or `DistributedDataParallel`",
    "_orig_mod.": "`torch.compile`",
}


class CheckpointKeys(Rule):
    """A checkpoint's keys are not the model's.

    `load_state_dict` raises an error that lists missing and unexpected keys. With `strict=False` it
    raises nothing, and the model predicts no better than chance. It is a doubt when some weights
    were loaded and the run went on, because you may have meant to load only those.
    """

    kind = "checkpoint-keys"
    family = Family.CHECKPOINTS
    lesson = "04"
    needs = ("checkpoint",)

    def start(self) -> None:
        self.loads = self.use(Loads)

    def run_ended(self) -> None:
        for load in self.loads.unresolved:
            if odd := [r for r in load.match.rows if r.status in ("near", "missing", "unexpected")]:
                self.report(load.weigh(self._finding(load, odd)))

    def _finding(self, load: Load, odd: list[KeyRow]) -> Finding:
        match = load.match
        edits = {row.edit for row in odd if row.status == "near"}
        saved, wanted = next(iter(edits)) if len(edits) == 1 else ("", "")
        wrapper = _WRAPPERS.get(saved or wanted)
        why = "A key is the path of attribute names to a weight, and must match to the letter. "
        why += f"{wrapper} adds `{saved or wanted}` to each key. " if wrapper else ""
        why += "With `strict=False`, a weight that has no match silently stays random."
        # A loop may offer one checkpoint to several parts, of which it covers only some.
        loaded_some = (
            match.total("matched", "wrong shape") or load.place in self.loads.loading_lines
        )
        return self.finding(
            load.ended_the_run or bool(wrapper) or not loaded_some,
            odd[0].name + f" and {len(odd) - 1:,} more" * (len(odd) > 1),
            load.place,
            saw=f"{match.finding}.",
            why=why,
            fix=_repair(match, saved, wanted),
            evidence=match,
        )


def _repair(match: KeyMatch, saved: str, wanted: str) -> str:
    """Return advice that keeps the state dict's `_metadata`, which a new dict would lose."""
    if match.nested_under is not None:
        return f"Load `checkpoint[{match.nested_under!r}]`, not the whole dict."
    near = [row for row in match.rows if row.status == "near"]
    if not near:
        return (
            "Build the model as it was when it was saved. If you mean to load only a part, pass "
            "`strict=False`, and read the `missing_keys` that it returns."
        )
    pairs = [(row.saved, row.wanted) for row in match.rows if row.saved and row.wanted]
    if saved.endswith(".") and all(old.removeprefix(saved) == new for old, new in pairs):
        return (
            f"Before you load, call `consume_prefix_in_state_dict_if_present(state, {saved!r})`, "
            "from `torch.nn.modules.utils`. It renames the keys and their `_metadata` in place, "
            "and returns None."
        )
    if wanted.endswith(".") and all(wanted + old == new for old, new in pairs):
        if "_orig_mod." in wanted:
            return "Call `load_state_dict` on the plain model, before you wrap or compile it."
        return (
            f"Load into the inner module: `model.get_submodule({wanted[:-1]!r})"
            ".load_state_dict(state)`."
            if any(part.isdigit() for part in wanted.split("."))
            else f"Load into the inner module: `model.{wanted}load_state_dict(state)`."
        )
    return (
        f"Rename the keys in place, such as `{near[0].saved}` to `{near[0].wanted}`, with "
        "`state[new] = state.pop(old)`. Rename the layers in `state._metadata` in the same way, "
        "because a layer reads its version from there."
    )
