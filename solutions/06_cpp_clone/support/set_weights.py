"""Exercise 2: fill a model's weights and biases, and leave everything else as it was."""

from support.probe import Case, Facts, harness_for, observe, threw
from support.reports import differences, listed, tensors
from torchclinic.checks import Exercise, NotAttempted, Wrong, is_close

exercise = Exercise(
    "set_weights",
    "Set the weights, and nothing else",
    names=("set_weights",),
    hints=(
        'Print each name with `std::cout << name << "\\n";` and run the check: it shows what '
        "your code printed. At which position does `weight` start in each?",
        "A parameter's own name is always at the end. `std::string` has `ends_with`, `rfind` and "
        "`substr`. Make sure that `0.gate_weight` does not count as a `weight`.",
        "The last line is skipped when something throws, and it guesses what the caller had. "
        "Which object in the first program remembers the mode, and restores it at its `}`?",
    ),
)

HARNESS = harness_for(
    "set_weights",
    "`void set_weights(torch::nn::Sequential& model, double weight, double bias)`",
    """probe::fill(cases, [](probe::Sequential& model, double weight, double bias) {
         ::set_weights(model, weight, bias);
       })""",
)

DEEP: Case = {"layers": ["linear:2:2"] * 12, "weight": 0.5, "bias": -1}


def check(answer: object, *cases: Case) -> None:
    for case, facts in zip(cases, observe(answer, HARNESS, *cases), strict=True):
        if not case.get("overflows"):
            require_filled(case, facts)
        require_grad_mode(case, facts)


def require_filled(case: Case, facts: Facts) -> None:
    if "leaf Variable" in facts.get("error", ""):
        raise Wrong(
            "grad_still_on",
            f"`set_weights` threw: `{facts['error']}`",
            "Grad mode was on at the write. A guard lasts until the `}` of its block, and one "
            "with no variable name ends at its own semicolon.",
        )
    if "error" in facts:
        raise threw("`set_weights`", facts["error"])
    if changes := differences(facts["before"], facts["after"], values=False):
        raise Wrong(
            "changes_more",
            f"More than values changed: {changes[0]}.",
            "An optimizer must find the same parameters afterwards, frozen or not as they were.",
        )
    before, after = tensors(facts["before"]), tensors(facts["after"])
    if moved := [name for name in before if before[name]["storage"] != after[name]["storage"]]:
        raise Wrong(
            "not_in_place",
            f"{listed(moved)} got new storage.",
            "Anything that viewed the old storage still sees the old values. Write into it.",
        )
    parameters = tensors(facts["before"], "parameters")
    wanted = {n: case[own] for n in parameters if (own := _own_name(n)) in ("weight", "bias")}
    changed = [name for name in before if before[name]["values"] != after[name]["values"]]
    if missed := [name for name in wanted if name not in changed]:
        raise _why_missed(missed, list(wanted))
    if extra := [name for name in changed if name not in wanted]:
        raise Wrong(
            "matches_too_much",
            f"{listed(extra)} changed, and should have been left alone.",
            "Only the whole of the part after the last dot says what a parameter is.",
        )
    for name, value in wanted.items():
        values = after[name]["values"]
        if not is_close(values, [value] * len(values)):
            shown = next(x for x in values if not is_close(x, value))
            raise Wrong(
                "wrong_value",
                f"`{name}` holds {shown:g}, and should hold {value}.",
                "Did it match the test for the other name, or get the other argument?",
            )


def _own_name(name: str) -> str:
    return name.rpartition(".")[2]


def _why_missed(missed: list[str], wanted: list[str]) -> Wrong:
    saw = f"{listed(missed)} kept the old values."
    if missed == [name for name in wanted if name.rindex(".") != 1]:
        why = "Those names are longer than `0.weight`. Where does your code look for the word?"
        return Wrong("fixed_offset", saw, why)
    if missed == wanted:
        why = "`tensor = other` only points your own handle elsewhere. What writes in place?"
        return Wrong("nothing_written", saw, why)
    why = "Layers can have names, and layers of their own, and be frozen. What do these share?"
    return Wrong("misses_some", saw, why)


def require_grad_mode(case: Case, facts: Facts) -> None:
    was_on = bool(case.get("grad", True))
    if facts["grad_after"] == was_on:
        return
    if not was_on:
        raise Wrong(
            "turns_grad_on",
            "Grad mode was off before the call, and on after it.",
            "The caller's own guard has been undone. Put back what was there, not `true`.",
        )
    if "error" in facts:
        raise Wrong(
            "not_restored_on_throw",
            "The write threw an exception, and grad mode was left off.",
            "An exception skips the rest of the function. What runs even then?",
        )
    raise Wrong(
        "leaves_grad_off",
        "Grad mode was on before the call, and off after it.",
        "The caller's next `backward()` would find no graph.",
    )


@exercise.core("Every layer of a deep model is set, and grad mode is put back")
def sets_all(answer: object) -> None:
    off = {**DEEP, "grad": False}
    with_grad, without = observe(answer, HARNESS, DEEP, off)
    try:
        require_filled(DEEP, with_grad)
    except Wrong as wrong:
        if wrong.diagnosis == "fixed_offset" and without["grad_after"]:
            raise NotAttempted(
                f"{wrong.saw} Grad mode was also turned on for a caller that had it off."
            ) from None
        raise
    require_grad_mode(DEEP, with_grad)
    require_filled(off, without)
    require_grad_mode(off, without)


@exercise.visible("Named layers are set, and their buffers are left alone")
def sets_named(answer: object) -> None:
    check(answer, {"layers": "encoder@linear:3:2 norm@norm:2", "weight": 3, "bias": 0.25})
