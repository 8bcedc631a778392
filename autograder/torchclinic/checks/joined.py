"""Run several of the grader's calls in one cell, and send all their outputs in one message."""

import sys
from typing import Any
from unittest.mock import patch

from IPython.core.interactiveshell import InteractiveShell

# The output type that lists, for each call, whether it ran to its end and what it would have sent.
CALLS = "application/vnd.torchclinic.calls+json"


def run_in_turn(calls: list[str]) -> None:
    shell: Any = InteractiveShell.instance()
    ended: list[tuple[bool, list[object]]] = []
    held: list[object] = []

    def hold(_: object, message: Any, content: object = None, *__: Any, **___: Any) -> None:
        is_whole = isinstance(message, dict)
        held.append((message["msg_type"], message["content"]) if is_whole else (message, content))

    with patch.object(shell.kernel.session, "send", hold):
        for call in calls:
            try:
                shell.displayhook(eval(call, shell.user_ns))
                ok = True
            except BaseException:
                shell.showtraceback()
                ok = False
            shell.events.trigger("post_execute")  # shows the figures that the call left open
            sys.stdout.flush()
            sys.stderr.flush()
            ended.append((ok, held))
            held = []
    shell.display_pub.publish({CALLS: ended})
