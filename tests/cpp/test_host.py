"""Runs are forks of one process that has loaded libtorch, and nothing of one reaches the next."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from torchclinic import cpp
from torchclinic.errors import Unavailable

pytestmark = pytest.mark.needs_compiler

HARNESS = cpp.Harness(
    source="""
        void call(std::string);
        void clinic::harness(const std::vector<std::string>& arguments) { call(arguments.at(0)); }
        """,
    bridge="void call(std::string order) { answer(order); }",
)
ANSWER = cpp.Answer(
    "answer",
    """
    #include <signal.h>
    #include <unistd.h>
    int error = 0;  // libc has a function of this name
    struct Last { ~Last() { std::cout << "destroyed"; } } last;
    void answer(std::string order) {
      clinic::report("host", getppid());
      clinic::report("state", std::vector<int>{error++, torch::GradMode::is_enabled()});
      clinic::report("input", std::cin.get());
      clinic::report("order", order);
      torch::GradMode::set_enabled(false);
      if (order == "crash") std::abort();
      if (order == "kill the host") kill(getppid(), SIGKILL);
      if (order == "sleep" || order == "kill the host") sleep(15);
    }
    """,
)


def reports(order=""):
    return ANSWER.run(HARNESS, order).reports


def test_runs_share_a_host_and_no_state(compiler):
    first = ANSWER.run(HARNESS, "")
    assert first.output == "destroyed"
    assert (first.reports["state"], first.reports["input"]) == ([0, 1], -1)
    with pytest.raises(cpp.RunError, match="aborted"):
        reports("crash")
    assert reports() == first.reports


def test_arguments_arrive_whole():
    assert reports("two\nlines, é")["order"] == "two\nlines, é"
    with pytest.raises(ValueError, match="zero byte"):
        reports("a\0b")


def test_a_host_that_dies_is_our_error_and_is_replaced():
    with pytest.raises(Unavailable, match="it was killed"):
        reports("kill the host")
    assert reports()["state"] == [0, 1]


def test_an_interrupt_ends_the_run_and_the_next_gets_its_own_result(request):
    # A shell starts a background job with interrupts ignored, and Python then keeps ignoring them.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    host = psutil.Process(reports()["host"])
    running = []

    def interrupt():
        while not running:
            running.extend(host.children())
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        reports("sleep")
    assert reports("next")["order"] == "next"
    assert not running[0].is_running() or running[0].status() == psutil.STATUS_ZOMBIE


def test_threads_run_side_by_side_and_take_their_hosts_with_them():
    orders = [str(number) for number in range(6)]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(reports, orders))
    assert [one["order"] for one in found] == orders
    assert not any(psutil.pid_exists(one["host"]) for one in found)


def test_two_threads_may_report_one_new_module_at_once():
    harness = cpp.Harness("""
        void clinic::harness(const std::vector<std::string>&) {
          int differences = 0;
          for (int trial = 0; trial < 2000; trial++) {
            torch::nn::Linear layer(1, 1);
            std::string seen[2];
            std::atomic<int> arrived = 0;
            #pragma omp parallel num_threads(2)
            {
              // OpenMP's own barrier wakes the threads too far apart.
              arrived++;
              for (int spin = 0; spin < 100000 && arrived < 2; spin++) {}
              seen[omp_get_thread_num()] = clinic::Value(*layer).json;
            }
            differences += seen[0] != seen[1];
          }
          clinic::report("differences", differences);
        }""")
    assert ANSWER.run(harness).reports["differences"] == 0
