"""Cases that are not marked, and whose repairs may be seen."""

import difflib
from contextlib import suppress
from random import Random

from IPython.core.error import UsageError
from IPython.display import Code, display

from support.cases import PRACTICE, case_of, deck_of, places
from support.cells import give, program_of, stamped_case
from support.judging import VISIBLE, exercise_of, require_kept, require_program
from torchclinic.checks import Lesson, NotAttempted, Program

NAME = "practice_case"
TOPICS = {"optimizers": 1, "devices": 2, "modules": 3, "checkpoints": 4, "shapes": 5}

_random = Random()  # its own, since a case's `manual_seed` must not choose the next
_seen: set[int] = set()


def practice(topic: str | int | None = None, bugs: int | None = None) -> Program:
    """Put a new case in place of this line. `topic` is one of `TOPICS`, or its lesson's number."""
    lesson = TOPICS.get(str(topic).strip().casefold(), topic)
    deck = deck_of(PRACTICE)
    fitting = {
        place
        for place, pattern in enumerate(deck)
        if lesson in (None, *(bug["lesson"] for bug in pattern["bugs"]))
        and bugs in (None, len(pattern["bugs"]))
    }
    if not fitting:
        raise UsageError(f"The topics are {', '.join(TOPICS)}, and `bugs` is 1, 2 or 3.")
    if fitting <= _seen:
        _seen.difference_update(fitting)
    while True:
        student = f"{PRACTICE}{_random.randrange(10**6)}"
        if fresh := sorted((fitting - _seen).intersection(places(student))):
            _seen.add(place := _random.choice(fresh))
            return give(program_of(case_of(student, deck[place]["round"]), NAME))


def give_up(program: Program) -> None:
    """Show what was planted in a practice case, and one way to repair it."""
    case = stamped_case(program) if isinstance(program, Program) else None
    if not (case and case.repair):
        raise UsageError("Only a practice case, with its `# Case` line, has a repair to show.")
    for bug in case.bugs:
        print(f"{bug.topic}. {bug.hints[-1]}".replace("`", ""))
    lines = case.code.splitlines(), case.repair.splitlines()
    changes = difflib.unified_diff(*lines, "as dealt", "repaired", lineterm="")
    display(Code("\n".join(changes), language="diff"))


def _judge(answer: object) -> None:
    program = require_program(answer, NAME)
    if not (case := stamped_case(program)):
        raise NotAttempted("The cell has lost its `# Case` line, which says which case it is.")
    require_kept(case, program, VISIBLE, case.promises)


_apart = Lesson("Practice", [exercise_of(NAME, "Practice case", _judge)])


def check_practice() -> None:
    """Check the practice case that was run last. A failure does not stop Run All."""
    with suppress(AssertionError):
        _apart.check(NAME)
