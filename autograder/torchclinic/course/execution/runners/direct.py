"""Run a job by talking to the kernel ourselves."""

from torchclinic.course.execution.job import CellRun, Code, Job
from torchclinic.course.execution.kernel.start import Kernel, running_kernel
from torchclinic.course.execution.outputs import Outputs
from torchclinic.course.execution.runners.limit_watch import Stopped, Watch


def run_directly(job: Job) -> list[CellRun]:
    runs: list[CellRun] = []
    with running_kernel(job) as kernel:
        watch = Watch(kernel, job.limits)
        for code in job.cells:
            if code.after_failure and runs and runs[-1].ok:
                runs.append(CellRun(True))
                continue
            runs.append(_run_cell(kernel, watch, code, Outputs(job.limits.output_characters)))
            if runs[-1].stopped:
                break
    return runs


def _run_cell(kernel: Kernel, watch: Watch, code: Code, outputs: Outputs) -> CellRun:
    watch.start_cell(code.seconds)
    request = kernel.client.execute(
        code.source, store_history=False, allow_stdin=False, stop_on_error=False
    )
    try:
        while True:
            message = watch.next_message(kernel.client.iopub_channel.get_msg, request)
            if message["content"].get("execution_state") == "idle":
                return CellRun(watch.reply_is_ok(request), outputs.finished())
            outputs.add(message["msg_type"], message["content"])
    except Stopped as stopped:
        return CellRun(False, outputs.finished(), str(stopped))
