"""The devices that a job computes on."""

import functools
from typing import Literal

import msgspec
import torch

from spkrec.component import Count
from spkrec.errors import InputError
from spkrec.training.ranks import launched_local_rank, launched_rank, launched_ranks, launcher


class Hardware(msgspec.Struct):
    """The settings of `trainer` that say where to compute."""

    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto"
    threads: Count | None = None
    devices: Count | list[int] | Literal["auto"] = 1  # on each node: how many, or which cards
    num_nodes: Count = 1

    def local_devices(self, turn: int = 0) -> list[torch.device]:
        """One for each rank on this node. Jobs that share the node and need one card take them in `turn`."""
        cards = _usable_cards() if self.accelerator != "cpu" else 0
        if self.accelerator in ("cuda", "gpu") and not cards:
            raise InputError(f"trainer.accelerator={self.accelerator}, but torch can use no GPU")
        if isinstance(self.devices, list):
            numbers = self.devices
        else:
            numbers = list(range(max(cards, 1) if self.devices == "auto" else self.devices))
        if not numbers or (cards and not all(0 <= number < cards for number in numbers)):
            raise InputError(f"trainer.devices={self.devices}, but torch sees {cards} GPU")
        if not cards:
            return [torch.device("cpu")] * len(numbers)
        return [torch.device("cuda", number) for number in ([turn % cards] if self.devices == 1 else numbers)]

    @property
    def ranks(self) -> int:
        return len(self.local_devices()) * self.num_nodes

    @property
    def launched(self) -> bool:
        """Whether the ranks are running already. If not, a job that needs several starts them."""
        return self.ranks > 1 and launcher() is not None

    def check(self) -> None:
        """Refuse what this machine, or the launcher, does not give."""
        if (self.launched or self.num_nodes > 1) and launched_ranks() != self.ranks:
            raise InputError(
                f"trainer.devices × trainer.num_nodes is {self.ranks}, so torchrun or srun must start "
                f"{self.ranks} processes, not {launched_ranks()}"
            )
        each = len(self.local_devices())
        if self.launched and launched_local_rank() != launched_rank() % each:
            raise InputError(
                f"each node needs {each} of the processes, in order: add --ntasks-per-node={each}"
            )


@functools.cache
def _usable_cards() -> int:
    """A card counts only if the installed torch has code for it."""
    try:
        torch.ones(1, device="cuda").exp_().item()
    except (RuntimeError, AssertionError):  # a torch that is built without CUDA asserts
        return 0
    return torch.cuda.device_count()
