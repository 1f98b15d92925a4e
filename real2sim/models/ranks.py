"""What the ranks of one training tell each other. With one rank, nothing is sent.

Every rank must make the same calls in the same order. Objects travel as a resume file is stored: they are read with
`weights_only`, which takes tensors and plain values and runs no code.
"""

import atexit
import hashlib
import json
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from real2sim.core.errors import InputError, Real2SimError
from real2sim.core.launch import is_first_rank, rank, rank_count, ranks_on_machine

T = TypeVar("T")
_JOIN_TIMEOUT = timedelta(minutes=3)  # torchrun starts all ranks at once, so a later one has died.
_TIMEOUT = timedelta(minutes=30)  # The others wait while rank 0 records frames or matches twins.


class RankLost(Real2SimError):
    """Another rank ended, or cannot be reached."""


def _share_cores() -> None:
    """torchrun leaves torch one thread in each rank, and numba and OpenCV would take every core in each."""
    import cv2
    import numba

    share = max(1, cv2.getNumberOfCPUs() // ranks_on_machine())
    threads = int(os.environ.setdefault("NUMBA_NUM_THREADS", str(share)))
    numba.config.reload_config()
    cv2.setNumThreads(threads)
    if torch.get_num_threads() == 1:
        torch.set_num_threads(threads)


def _store_of_this_attempt() -> distributed.Store:
    """torchrun keeps its store when it restarts the ranks, and they would try the addresses of the dead ones."""
    store, _, count = next(distributed.rendezvous("env://", timeout=_JOIN_TIMEOUT))
    attempt = (store.add(f"real2sim/{count}/arrivals", 1) - 1) // count
    return distributed.PrefixStore(f"real2sim/{count}/{attempt}", store)


def _join() -> None:
    _share_cores()
    if ranks_on_machine() == rank_count():  # Then nothing needs to listen beyond loopback, the first interface.
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(name, socket.if_indextoname(1))
    # Objects always go by gloo, so that a rank with no GPU can still say so. NCCL starts at its first use.
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "cpu:gloo"
    store = _store_of_this_attempt()
    distributed.init_process_group(backend, timeout=_JOIN_TIMEOUT, world_size=rank_count(), rank=rank(), store=store)
    distributed.set_timeout(_TIMEOUT)
    atexit.register(distributed.destroy_process_group)


@contextmanager
def joined() -> Iterator[None]:
    """Enter this before anything that can fail. A rank that ends later is missed at once, and else only in minutes."""
    try:
        if rank_count() > 1 and not distributed.is_initialized():
            _join()
        yield
    except RuntimeError as error:
        if not (isinstance(error, distributed.DistError) or "gloo" in str(error).lower()):  # gloo has no class for it.
            raise
        raise RankLost(
            f"Rank {rank()} cannot reach another rank: {str(error).split('. ')[0]}\nSee what each machine printed, "
            "and check that GLOO_SOCKET_IFNAME names an interface that they share. Then launch again with --resume."
        ) from error


def from_each(value: T) -> list[T]:
    """Every rank's value, in their order."""
    values = [value] * rank_count()
    if rank_count() > 1:
        distributed.all_gather_object(values, value, weights_only=True)
    return values


def from_first(value: T) -> T:
    """Rank 0's value. Any tensor in it must be on the CPU."""
    values = [value]
    if rank_count() > 1:
        distributed.broadcast_object_list(values, src=0, weights_only=True)
    return values[0]


@contextmanager
def together() -> Iterator[None]:
    """Bad input on any rank in this block stops them all, with its message. The block itself must send nothing."""
    try:
        yield
    except (Real2SimError, OSError) as error:
        from_each(f"Rank {rank()}, on {socket.gethostname()}: {error}")
        raise
    if messages := [message for message in from_each("") if message]:
        raise InputError(messages[0])


def on_first(work: Callable[[], T]) -> T:
    """Rank 0 does the work, and all get its result or its error."""
    with together():
        result: Any = work() if is_first_rank() else None
    return from_first(result)


def require_same(facts: Mapping[str, Any]) -> None:
    """Refuse ranks that would not train one model. The values are JSON's."""
    if rank_count() == 1:
        return
    digests = from_each({key: hashlib.sha256(json.dumps(value).encode()).hexdigest() for key, value in facts.items()})
    for other, theirs in enumerate(digests):
        if differing := [key for key, digest in digests[0].items() if theirs.get(key) != digest]:
            raise InputError(
                f"Rank {other} differs from rank 0 in: {', '.join(differing)}. "
                "Give every machine the same flags, frames, scene, translator and version."
            )


def all_rows(rows: Tensor) -> Tensor:
    """Every rank's rows, one block after the other. Each gives as many."""
    if rank_count() == 1:
        return rows
    blocks = [rows.new_empty(rows.shape) for _ in range(rank_count())]
    distributed.all_gather(blocks, rows.contiguous())
    return torch.cat(blocks)


@torch.no_grad()
def average(tensors: Sequence[Tensor]) -> None:
    """Replace each by its mean over the ranks, in one message."""
    if rank_count() > 1 and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat.div_(rank_count()))
        for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))
