"""`run_ranks`: real ranks, the proof that they hang, and what they leave behind."""

import os
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import psutil
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from torchclinic.devices import RanksHang, run_cases, run_ranks
from torchclinic.devices.ranks import hosts

pytestmark = pytest.mark.slow
CALLS = []


@pytest.fixture(
    scope="module", params=["forking", pytest.param("reused", marks=pytest.mark.exhaustive)]
)
def host(request):
    """Hosts are reused on Windows and macOS. Workers are sent as a notebook's would be."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hosts, "FORKS", hosts.FORKS and request.param == "forking")
        yield
    hosts.end_idle_hosts()
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def train(rank, world_size, steps):
    ddp = DistributedDataParallel(nn.Linear(2, 1))
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.1)
    for _ in range(steps[rank]):
        ddp(torch.randn(3, 2)).sum().backward()
        optimizer.step()
    return ddp.module.weight.tolist()


def test_ddps_own_collectives_are_recorded(host):
    run = run_ranks(train, (1, 1))
    assert run.results[0] == run.results[1]
    first, second = (lane.events for lane in run.lanes)
    assert first == second and first[0].inside == "wrapping"
    assert [(e.name, e.inside) for e in first[-2:]] == [("all_reduce", "backward"), ("step", "")]


def test_a_hang_gives_each_ranks_line(host):
    told = r"Rank 0 waits in `all_reduce` at line \d+ of `train` .*backward.* Rank 1 has finished"
    with pytest.raises(RanksHang, match=told):
        run_ranks(train, (3, 2))


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda rank: dist.all_reduce(torch.ones(rank + 1)), "with 2 float32 numbers"),
        (lambda rank: dist.all_reduce(torch.tensor([0.5, 1][rank])), "with 1 int64 number"),
        (lambda rank: dist.broadcast(torch.ones(1), src=rank), "rank 1 as the root"),
        (lambda rank: dist.barrier() if rank else dist.all_reduce(torch.ones(1)), "in `barrier`"),
    ],
)
def test_collectives_that_do_not_match_are_a_hang(host, call, told):
    run = run_ranks(lambda rank, world_size: call(rank), check=False)
    assert run.hangs and told in str(run)


def test_a_slow_rank_and_uneven_inputs_under_join_are_no_hang(host):
    def uneven(rank, world_size):
        ddp = DistributedDataParallel(nn.Linear(2, 1))
        time.sleep(rank)
        with ddp.join():
            for _ in range(1 + 2 * rank):
                ddp(torch.ones(1, 2)).sum().backward()
        dist.all_gather_object(ranks := [None, None], rank)
        dist.destroy_process_group()
        return ranks

    assert run_ranks(uneven).results == [[0, 1], [0, 1]]


def test_an_error_is_the_cause_and_the_wait_for_its_rank_is_not(host):
    def fails(rank, world_size):
        dist.barrier() if rank == 0 else {}["missing"]

    with pytest.raises(RuntimeError, match=r'(?s)KeyError in rank 1.*\{\}\["missing"\]'):
        run_ranks(fails)


def test_a_collective_is_never_matched_with_one_of_the_next_case(host):
    def waits(rank, world_size, waiting):
        if rank in waiting:
            dist.barrier()

    runs = run_cases(waits, [[(0, 1)], [(0,)], [(1,)]])
    assert [run.hangs for run in runs] == [False, True]


def test_a_worker_may_mention_a_name_that_is_also_a_special_module_of_torch(host):
    def counts(rank, world_size, data):
        return torch.tensor(data.classes).item()

    assert run_ranks(counts, SimpleNamespace(classes=3)).results == [3, 3]


def test_ranks_use_loopback_alone(host):
    def addresses(rank, world_size):
        return {c.laddr.ip for c in psutil.Process().net_connections()}

    assert all(found and found <= {"127.0.0.1", "::1"} for found in run_ranks(addresses).results)


def test_nothing_leaks_into_the_next_run(host, tmp_path, monkeypatch):
    def meddles(rank, world_size):
        import edited_between_runs

        CALLS.append(rank)
        found = len(CALLS), torch.get_default_dtype(), edited_between_runs.TEXT
        if edited_between_runs.TEXT == "second":
            torch.set_default_dtype(torch.float64)
        return found, torch.rand(1).item()

    monkeypatch.syspath_prepend(tmp_path)
    draws = set()
    for text in ("first", "second", "the third"):
        (tmp_path / "edited_between_runs.py").write_text(f"TEXT = {text!r}")
        ((found, draw),) = run_ranks(meddles, world_size=1).results
        assert found == (1, torch.float32, text)
        draws.add(draw)
    assert len(draws) == 3


def test_a_process_that_a_worker_leaves_running_is_ended(host):
    def starts(rank, world_size):
        return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid

    assert not any(map(psutil.pid_exists, run_ranks(starts).results))


def test_a_rank_keeps_its_connections_until_every_rank_has_reported(host, tmp_path):
    def notes_the_closing(rank, world_size):
        from torchclinic.devices.ranks.collectives import Watch

        folder = Path(sys.stdout.name).parent
        note = tmp_path / str(rank)
        weakref.finalize(
            Watch.current, lambda: note.write_text(str(len(list(folder.glob("*.report")))))
        )

    run_ranks(notes_the_closing)
    assert [(tmp_path / rank).read_text() for rank in "01"] == ["2", "2"]


def test_an_endless_loop_is_ended_and_its_line_is_shown(host):
    def loops(rank, world_size):
        while rank:
            time.sleep(0.01)

    before = set(psutil.Process().children(recursive=True)) - {h.process for h in hosts._kept}
    with pytest.raises(TimeoutError, match=r"Rank 1 was stopped at line \d+ of `loops`"):
        run_ranks(loops, timeout=0.3)
    left = set(psutil.Process().children(recursive=True)) - before
    assert left <= {h.process for h in hosts._kept}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets the host adopt orphans")
@pytest.mark.parametrize("host", ["forking"], indirect=True)
def test_a_rank_that_crashes_leaves_no_process(host, tmp_path):
    def crashes(rank, world_size):
        if rank:
            (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(RuntimeError, match="Rank 1 ended with status -9"):
        run_ranks(crashes)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


CALLER = """
import os, pathlib, signal, sys, time
from torchclinic.devices import run_ranks
from torchclinic.devices.ranks import hosts

def sleeps(rank, world_size):
    pathlib.Path(f"rank{rank}").touch()
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
hosts.FORKS = sys.argv[1] == "forking"
try:
    run_ranks(sleeps, timeout=600)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    time.sleep(600)
"""


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["forking", "reused"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_or_file_outlives_an_interrupt_or_a_killed_caller(tmp_path, kind, ending):
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", CALLER, kind]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE) as caller:
        try:
            while len(list(tmp_path.glob("rank?"))) < 2:
                assert caller.poll() is None
                time.sleep(0.05)
            started = psutil.Process(caller.pid).children(recursive=True)
            caller.send_signal(ending)
            if ending == signal.SIGINT:
                assert caller.stdout.readline() == b"interrupted\n"
            _, alive = psutil.wait_procs(started, timeout=60)
        finally:
            caller.kill()
    assert len(started) >= 2 and [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []
    assert list(tmp_path.glob("clinic-gloo-*")) == []
