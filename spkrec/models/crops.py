"""Shuffled minibatches of crops, for training by gradient on a corpus of any size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from spkrec.batch import Batch, OnDevice, Recordings, Stream
from spkrec.functional.masking import Masks
from spkrec.functional.padding import take_frames

# Frames. Opening a file costs more than cutting a crop, so several minibatches are read together.
READ_AT_ONCE = 400_000


@dataclass
class Crops:
    """Plans and reads each epoch's minibatches: a crop of up to `frames` frames from every recording.

    Crops start at random places. With `covering`, a recording gives as many crops as would cover it, and
    one that is shorter than a crop repeats to fill it.
    Only the crops are read from the cache's mapped files, so the corpus need not fit in memory.
    """

    data: Recordings
    stream: str
    frames: int
    batch_size: int
    epochs: int
    seed: int
    workers: int = 0
    covering: bool = False
    masks: Masks | None = None

    def __post_init__(self) -> None:
        if isinstance(self.data, OnDevice):  # workers cannot use a GPU
            self.data = self.data.source
        listed = []
        for number, batch in enumerate(self.data):
            lengths, rows = batch.streams[self.stream].lengths, torch.arange(len(batch)).to(batch.labels)
            voices = batch.speakers if batch.voices is None else batch.voices
            table = torch.stack([torch.full_like(rows, number), rows, lengths, batch.speakers, voices], 1)
            listed.append(table[lengths > 0].cpu())
        table = torch.cat(listed)
        self.recordings = table[:, :3]  # (N, 3): the batch's number, the row in it, and the length
        self.speakers, self.voices = table[:, 3], table[:, 4]

    def keep(self, kept: Tensor) -> None:
        """Crop only the recordings where kept (N,) is true."""
        self.recordings = self.recordings[kept]
        self.speakers, self.voices = self.speakers[kept], self.voices[kept]

    def plan(self, epoch: int, ranks: int) -> list[Tensor]:
        """An epoch's minibatches, each (B, 3): the batch's number, the row in it, and the first frame.

        Their number is the same in every epoch and a multiple of `ranks`, or a rank would wait for ever.
        """
        generator, crops = torch.Generator().manual_seed(self.seed + epoch), self.recordings
        if self.covering:
            repeats = (crops[:, 2] / self.frames).round().long().clamp(min=1)
            crops = crops.repeat_interleave(repeats, 0)
        crops = crops[torch.randperm(len(crops), generator=generator)]
        possible_starts = (crops[:, 2] - self.frames).clamp(min=0) + 1
        crops[:, 2] = torch.rand(len(crops), generator=generator) * possible_starts  # in place of the length
        per_rank = max(len(crops) // (ranks * self.batch_size), 1)
        return list(crops.tensor_split(ranks * per_rank))

    def read(self, crops: Tensor, frames: int) -> Batch:
        """Read crops (B, 3), as `plan` lists them, of up to `frames` frames each. They keep their order."""
        streams, labels, speakers = [], [], []
        order = crops[:, 0].argsort(stable=True)
        for same_batch in crops[order].split(crops[:, 0].unique(return_counts=True)[1].tolist()):
            batch = self.data[int(same_batch[0, 0])]
            _, rows, starts = same_batch.to(batch.labels.device).unbind(1)
            streams.append(batch.streams[self.stream].spans(rows, starts, frames))
            labels.append(batch.labels[rows])
            speakers.append(batch.speakers[rows])
        joined = Batch({self.stream: Stream.concatenate(streams)}, torch.cat(labels), torch.cat(speakers))
        return joined.select(order.argsort())

    def minibatches(self, planned: Sequence[Tensor]) -> list[Batch]:
        """Read several planned minibatches together, and mask each."""
        crops = self.read(torch.cat(list(planned)), self.frames)
        if self.covering:
            crops = crops.map(lambda stream: _repeated(stream, self.frames))
        parts = torch.arange(len(crops)).split([len(minibatch) for minibatch in planned])
        return [self._masked(crops.select(rows), plan) for rows, plan in zip(parts, planned, strict=True)]

    def _masked(self, batch: Batch, plan: Tensor) -> Batch:
        """Apply the masks. The plan seeds them, so that neither workers nor resuming change a result."""
        if self.masks is None:
            return batch
        generator = torch.Generator().manual_seed(hash((self.seed, *plan.flatten().tolist())))
        stream = batch.streams[self.stream]
        return replace(batch, streams={self.stream: stream.with_values(self.masks(stream.values, generator))})

    def loader(self, rank: int = 0, ranks: int = 1, epoch: int = 0) -> DataLoader[Batch]:
        """A loader of one rank's minibatches, starting at `epoch`. Its sampler's `set_epoch` moves it on."""
        share = _Share(self, rank, ranks)
        sampler = _Epochs(len(share.plan(epoch)), epoch)
        return DataLoader(
            share, batch_size=None, sampler=sampler, num_workers=self.workers, collate_fn=_as_it_is
        )


def _repeated(stream: Stream, frames: int) -> Stream:
    """Repeat each recording until it has `frames` frames."""
    places = torch.arange(frames, device=stream.lengths.device) % stream.lengths[:, None]
    values, times = take_frames(stream.values, places), take_frames(stream.times, places)
    return Stream(values, torch.full_like(stream.lengths, frames), times)


class _Share(Dataset[Batch]):
    """One rank's minibatches, by epoch and number."""

    def __init__(self, crops: Crops, rank: int, ranks: int) -> None:
        self.crops, self.rank, self.ranks = crops, rank, ranks
        self.planned: dict[int, list[Tensor]] = {}  # of the latest epoch
        self.ready: dict[tuple[int, int], Batch] = {}

    def plan(self, epoch: int) -> list[Tensor]:
        if epoch not in self.planned:
            self.planned = {epoch: self.crops.plan(epoch, self.ranks)[self.rank :: self.ranks]}
        return self.planned[epoch]

    def __getitem__(self, key: tuple[int, int]) -> Batch:  # type: ignore[override]
        if key not in self.ready:
            (epoch, first), crops = key, self.crops
            plan, count = self.plan(epoch), max(READ_AT_ONCE // (crops.batch_size * crops.frames), 1)
            numbers = range(first, len(plan), max(crops.workers, 1))[:count]  # this worker's next ones
            batches = crops.minibatches([plan[number] for number in numbers])
            self.ready = {(epoch, number): batch for number, batch in zip(numbers, batches, strict=True)}
        return self.ready.pop(key)


class _Epochs(Sampler[tuple[int, int]]):
    """Yields the keys of `_Share`: (epoch, number of the minibatch)."""

    def __init__(self, minibatches: int, epoch: int) -> None:
        self.minibatches, self.epoch = minibatches, epoch

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.minibatches

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for number in range(self.minibatches):  # lazily, since Lightning may set the epoch after this call
            yield self.epoch, number


def _as_it_is(batch: Any) -> Any:
    return batch
