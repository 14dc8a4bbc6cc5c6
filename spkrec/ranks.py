"""The processes that work on one job together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor, distributed

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """This process's place in torch's default group. `Ranks()` works alone, even if there is a group."""

    rank: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[Value]) -> Sequence[Value]:
        """This rank's part of some work."""
        return items[self.rank :: self.count]

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value. It waits until all ranks have called it."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def from_first(self, value: Value) -> Value:
        """The first rank's value, so that all take the same decision."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum of the tensor over all ranks. The argument may be overwritten."""
        if self.count > 1:
            tensor = tensor.contiguous()
            distributed.all_reduce(tensor)
        return tensor
