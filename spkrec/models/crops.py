"""Shuffled minibatches of crops, for training by gradient on a corpus of any size."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from spkrec.batch import Batch, OnDevice, Recordings, Stream


class Crops(Dataset[Batch]):
    """An epoch has one crop of up to `frames` frames from each recording, at a random place.

    Only the crops are read from the cache's mapped files, so the corpus need not fit in memory.
    """

    def __init__(
        self,
        data: Recordings,
        stream: str,
        frames: int,
        batch_size: int,
        epochs: int,
        seed: int,
        workers: int = 0,
    ) -> None:
        self.data = data.source if isinstance(data, OnDevice) else data  # workers cannot use a GPU
        self.stream, self.frames, self.batch_size = stream, frames, batch_size
        self.epochs, self.seed, self.workers = epochs, seed, workers
        listed = []
        for number, batch in enumerate(self.data):
            lengths = batch.streams[stream].lengths.cpu()
            rows = lengths.nonzero()[:, 0]
            listed.append(torch.stack([torch.full_like(rows, number), rows, lengths[rows]], 1))
        self.recordings = torch.cat(listed)  # (N, 3): the batch, the row in it, and the frames

    def plan(self, epoch: int, ranks: int) -> list[Tensor]:
        """An epoch's minibatches, each (B, 3): the batch, the row and the first frame.

        Their number is the same in every epoch and a multiple of `ranks`, or a rank would wait for ever.
        """
        generator = torch.Generator().manual_seed(self.seed + epoch)
        crops = self.recordings[torch.randperm(len(self.recordings), generator=generator)]
        room = (crops[:, 2] - self.frames).clamp(min=0) + 1
        crops[:, 2] = torch.rand(len(crops), generator=generator) * room
        return list(crops.tensor_split(ranks * max(len(crops) // (ranks * self.batch_size), 1)))

    def __getitem__(self, crops: Tensor) -> Batch:  # type: ignore[override]
        streams, labels, speakers = [], [], []
        for number in crops[:, 0].unique().tolist():
            batch = self.data[number]
            _, rows, starts = crops[crops[:, 0] == number].to(batch.labels.device).unbind(1)
            streams.append(batch.streams[self.stream].spans(rows, starts, self.frames))
            labels.append(batch.labels[rows])
            speakers.append(batch.speakers[rows])
        return Batch({self.stream: Stream.concatenate(streams)}, torch.cat(labels), torch.cat(speakers))

    def loader(self, rank: int = 0, ranks: int = 1) -> DataLoader[Batch]:
        """One rank's share of each epoch. Its sampler's `set_epoch` reshuffles."""
        sampler = _Epochs(self, rank, ranks)
        return DataLoader(self, None, sampler=sampler, num_workers=self.workers, collate_fn=_as_it_is)


class _Epochs(Sampler[Tensor]):
    def __init__(self, crops: Crops, rank: int, ranks: int) -> None:
        self.crops, self.rank, self.ranks = crops, rank, ranks
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        self.minibatches = self.crops.plan(epoch, self.ranks)[self.rank :: self.ranks]

    def __len__(self) -> int:
        return len(self.minibatches)

    def __iter__(self) -> Iterator[Tensor]:
        yield from self.minibatches  # a generator, since Lightning may set the epoch after it calls this


def _as_it_is(batch: Any) -> Any:
    return batch
