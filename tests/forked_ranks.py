"""Two ranks, started as torchrun would on two machines that share no disk, but all on loopback.

They are forked from a process that has imported the libraries, which takes longer than the tests' training.
"""

import contextlib
import functools
import io
import json
import multiprocessing
import os
import signal
import socket
from pathlib import Path
from typing import NamedTuple

import torch

_LIBRARIES = ["torch._dynamo", "lightning", "kornia", "stable_baselines3", "numba", "mujoco", "scipy.linalg"]
_PATIENCE_S = 600


class Outcome(NamedTuple):
    code: int  # Minus the signal that killed it.
    result: dict | None  # From stdout.
    said: str
    notes: dict


def _take_notes(notes, dies_at_step):
    """Of what must be equal on the ranks, and of what must not."""
    from real2sim.models import ranks, training

    run, finish, reached = training.TrainingRun, training.TrainingRun.finish, training.TrainingRun.reached

    def noting_finish(self, network):
        import cv2

        from real2sim.core.sharing import THREADS

        notes["threads"] = [torch.get_num_threads(), cv2.getNumThreads(), THREADS]
        notes["parts"] = {name: part.state_dict() for name, part in self._parts.items()}
        finish(self, network)

    def dying_reached(self, step):
        reached(self, step)
        if dies_at_step is not None and step >= dies_at_step:
            ranks.from_each(None)  # Rank 0 has saved.
            if os.environ["RANK"] == "1":
                os.kill(os.getpid(), signal.SIGKILL)

    run.finish, run.reached = noting_finish, dying_reached
    if dies_at_step is not None:
        training._SAVE_PERIOD_S = 0


def _rank(rank, port, folder, arguments, dies_at_step, prepare):
    os.environ.update(RANK=str(rank), GROUP_RANK=str(rank), WORLD_SIZE="2", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME=socket.if_indextoname(1))
    os.environ.update(TORCHELASTIC_RUN_ID="test", TORCHELASTIC_USE_AGENT_STORE="True", NUMBA_NUM_THREADS="1")
    os.chdir(folder / f"machine-{rank}")
    torch.set_num_threads(1)

    from real2sim.cli.main import main

    notes, out, err = {}, io.StringIO(), io.StringIO()
    _take_notes(notes, dies_at_step)
    if prepare:
        prepare()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([*map(str, arguments), "--device", "cpu", "--json"])
    torch.save((code, json.loads(out.getvalue() or "null"), err.getvalue(), notes), folder / f"outcome-{rank}.pt")


@functools.lru_cache(maxsize=1)
def _store(folder):
    """One for all launches of a test, as for all of torchrun's restarts. By itself it would listen on every address."""
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    return torch.distributed.TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )


def on_two_ranks(*arguments, only_rank_1=(), dies_at_step=None, prepare=None):
    """Runs a command in machine-0 and machine-1 of the working folder, and returns both Outcomes.

    :param dies_at_step: rank 1 is killed there.
    :param prepare: a module's function that each rank calls first.
    """
    context, folder = multiprocessing.get_context("forkserver"), Path.cwd()
    context.set_forkserver_preload(_LIBRARIES)
    port = _store(folder).port
    processes, outcomes = [], []
    try:
        for rank, own in enumerate([(), only_rank_1]):
            (folder / f"machine-{rank}").mkdir(exist_ok=True)
            process = context.Process(
                target=_rank, args=(rank, port, folder, (*arguments, *own), dies_at_step, prepare)
            )
            process.start()
            processes.append(process)
        for rank, process in enumerate(processes):
            process.join(_PATIENCE_S)
            assert process.exitcode is not None, f"Rank {rank} hangs."
            killed = process.exitcode, None, "", {}
            outcomes.append(Outcome(*(killed if process.exitcode else torch.load(folder / f"outcome-{rank}.pt"))))
    finally:
        for process in processes:
            process.kill()
    return outcomes
