"""Run several of the grader's calls in one cell, each with the outputs of a cell of its own."""

from IPython.core.interactiveshell import InteractiveShell

# The output type that ends a call's outputs, and says whether it ran to its end.
ENDED = "application/vnd.torchclinic.ended+json"


def run_in_turn(calls: list[str]) -> None:
    shell = InteractiveShell.instance()
    for call in calls:
        try:
            shell.displayhook(eval(call, shell.user_ns))
            ok = True
        except BaseException:
            shell.showtraceback()
            ok = False
        shell.events.trigger("post_execute")  # shows the figures that the call left open
        shell.display_pub.publish({ENDED: {"ok": ok}})
