"""Processes that torchrun or srun started, each of which runs the same command."""

import os

# A step's count and not the allocation's: a batch script that never calls srun has no peers to wait for.
VARIABLES = {"torchrun": ("RANK", "WORLD_SIZE"), "srun": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")}


def launcher() -> str | None:
    """What started this process, if it started others beside it."""
    for name, (rank, size) in VARIABLES.items():
        if rank in os.environ and int(os.environ.get(size, 1)) > 1:
            return name
    return None


def launched_rank() -> int:
    return int(os.environ[VARIABLES[name][0]]) if (name := launcher()) else 0


def launched_ranks() -> int:
    return int(os.environ[VARIABLES[name][1]]) if (name := launcher()) else 1
