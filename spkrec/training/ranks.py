"""Starting the ranks of a job, or joining those that torchrun or srun started."""

import multiprocessing
import multiprocessing.connection
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from spkrec.errors import InputError
from spkrec.ranks import Ranks

# A step's count and not the allocation's: a batch script that never calls srun has no peers to wait for.
VARIABLES = {
    "torchrun": ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "srun": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
}
# The others wait while the first rank works alone. A dead rank is noticed anyway.
PATIENCE = timedelta(days=1)


def launcher() -> str | None:
    """What started this process, if it started others beside it."""
    for name, (rank, size, _) in VARIABLES.items():
        if rank in os.environ and int(os.environ.get(size, 1)) > 1:
            return name
    return None


def launched_rank() -> int:
    return int(os.environ[VARIABLES[name][0]]) if (name := launcher()) else 0


def launched_ranks() -> int:
    return int(os.environ[VARIABLES[name][1]]) if (name := launcher()) else 1


def launched_local_rank() -> int:
    return int(os.environ.get(VARIABLES[name][2], 0)) if (name := launcher()) else 0


def _join(address: str, ranks: Ranks, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, address, PATIENCE, ranks.count, ranks.rank)


def join_launched(device: torch.device) -> Ranks:
    """The ranks that run this same command. They stay joined for all of a sweep's jobs."""
    ranks, address = Ranks(launched_rank(), launched_ranks()), "env://"
    if not distributed.is_initialized():
        if launcher() == "srun":
            from lightning.pytorch.plugins.environments import SLURMEnvironment

            address = f"tcp://{SLURMEnvironment().main_address}:{SLURMEnvironment().main_port}"
        _join(address, ranks, device)
    return ranks


@contextmanager
def started(devices: list[torch.device], work: Callable[[Ranks], None]) -> Iterator[Ranks]:
    """This process as the first rank, beside a new one that calls `work` for each of the other devices.

    Lightning's own launchers would start a rank for each stage, or replay the whole sweep on every rank.
    """
    context = _context(devices[0])
    with tempfile.TemporaryDirectory() as folder:
        address, helpers = (Path(folder) / "ranks").as_uri(), []
        try:
            pipes = [context.Pipe(duplex=False) for _ in devices[1:]]
            for rank, (_, ready) in enumerate(pipes, 1):
                arguments = work, address, Ranks(rank, len(devices)), devices[rank], ready, sys.path
                helpers.append(context.Process(target=_help, args=arguments))
                helpers[-1].start()
                ready.close()
            if not all(_came(reader) for reader, _ in pipes):
                raise InputError("a rank could not be started; its error is above")
            _join(address, Ranks(0, len(devices)), devices[0])
            yield Ranks(0, len(devices))
        finally:
            for helper in helpers:
                helper.kill()  # the first rank has all the results, or has failed
                helper.join()
            if distributed.is_initialized():
                distributed.destroy_process_group()


def _context(device: torch.device) -> Any:
    if multiprocessing.get_start_method(allow_none=True) == "loky":  # joblib's, which no rank can inherit
        multiprocessing.set_start_method("spawn", force=True)
    if device.type != "cpu" or sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["spkrec.training.job"])  # one import serves every job's ranks
    return multiprocessing.get_context("forkserver")


def _came(reader: multiprocessing.connection.Connection) -> bool:
    try:
        return reader.recv()
    except EOFError:
        return False


def _help(
    work: Callable[[Ranks], None],
    address: str,
    ranks: Ranks,
    device: torch.device,
    ready: Any,
    path: list[str],
) -> None:
    sys.path[:] = path  # a fork server keeps the path of its first job
    ready.send(True)
    _join(address, ranks, device)
    try:
        work(ranks)
    except (InputError, KeyboardInterrupt):  # the first rank meets the same, and reports it
        sys.exit(1)
