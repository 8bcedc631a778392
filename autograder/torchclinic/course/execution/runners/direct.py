"""Run a job by talking to the kernel ourselves."""

from collections.abc import Iterator
from itertools import groupby

from torchclinic.checks import joined
from torchclinic.course.execution.job import CellRun, Code, Job
from torchclinic.course.execution.kernel.start import Kernel, running_kernel
from torchclinic.course.execution.outputs import Outputs
from torchclinic.course.execution.runners.limit_watch import Stopped, Watch

JOINED_SECONDS = 10  # what an endless loop costs before the job starts again


def run_directly(job: Job) -> list[CellRun]:
    runs: list[CellRun] = []
    with running_kernel(job) as kernel:
        watch = Watch(kernel, job.limits)
        for group in _groups(job):
            if len(group) > 1:
                *calls, whole = _request(kernel, watch, _joined(group), job, is_joined=True)
                if not whole.ok or len(calls) != len(group):
                    return []  # a crash loses the last messages, so we cannot tell whose it was
                runs += calls
            elif group[0].after_failure and runs and runs[-1].ok:
                runs.append(CellRun(True))
            else:
                runs += _request(kernel, watch, group[0], job)
                if runs[-1].stopped:
                    break
    return runs


def _groups(job: Job) -> Iterator[list[Code]]:
    """The cells of each request. One costs as much as many a test does."""
    for joins, group in groupby(job.cells, lambda code: job.joins and code.is_call):
        cells = list(group)
        yield from [cells] if joins else ([code] for code in cells)


def _joined(group: list[Code]) -> Code:
    calls = [code.source for code in group]
    source = f'__import__("{joined.__name__}", fromlist=["*"]).run_in_turn({calls!r})'
    return Code(source, min(JOINED_SECONDS, *(code.seconds for code in group)))


def _request(
    kernel: Kernel, watch: Watch, code: Code, job: Job, is_joined: bool = False
) -> list[CellRun]:
    """The run of each call that was joined in the cell, and then the cell's own."""
    runs, outputs = list[CellRun](), Outputs(job.limits.output_characters)
    watch.start_cell(code.seconds)
    request = kernel.client.execute(
        code.source, store_history=False, allow_stdin=False, stop_on_error=False
    )
    try:
        while True:
            message = watch.next_message(kernel.client.iopub_channel.get_msg, request)
            content = message["content"]
            if content.get("execution_state") == "idle":
                return [*runs, CellRun(watch.reply_is_ok(request), outputs.finished())]
            data = content.get("data")
            if is_joined and isinstance(data, dict) and joined.ENDED in data:
                runs.append(CellRun(data[joined.ENDED] == {"ok": True}, outputs.finished()))
                outputs = Outputs(job.limits.output_characters)
            else:
                outputs.add(message["msg_type"], content)
    except Stopped as stopped:
        return [*runs, CellRun(False, outputs.finished(), str(stopped))]
