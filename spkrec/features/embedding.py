"""Any network from waveforms to embeddings, as a front end that yields one frame."""

import torch
from torch import Tensor, nn

from spkrec.batch import Stream
from spkrec.features.base import FrontEnd


class Embedding(FrontEnd):
    """One frame for each recording, from a `network` that maps a waveform (1, N) to an embedding (1, D).

    The network sees each recording alone, so it need not know of padding. A model file that holds this
    front end can be loaded only if the network is a `Component`.
    """

    network: nn.Module

    def setup(self) -> None:
        self.network.eval()

    def stream(self, waveforms: Tensor, lengths: Tensor) -> Stream:
        rows = [self.network(row[None, :size]) for row, size in zip(waveforms, lengths.tolist(), strict=True)]
        middles = lengths[:, None] / (2 * self.sample_rate)
        return Stream(torch.cat(rows)[:, None], torch.ones_like(lengths), middles)
