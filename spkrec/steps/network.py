"""A network that is trained on the background to make an embedding of each recording."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

import spkrec.networks  # noqa: F401  # a model file can name only classes that have been imported
from spkrec.batch import Batch, Recordings, Stream
from spkrec.component import Count, Positive
from spkrec.models.base import frame_period, label_speakers
from spkrec.models.crops import Crops
from spkrec.models.stages import Driver, GradientStage, plain_loop
from spkrec.steps.base import Step


class Classification(GradientStage):
    """Teaches a network to tell the background's speakers apart."""

    name = "gradient"

    def __init__(
        self, network: nn.Module, criterion: nn.Module, people: Tensor, crops: Crops, learning_rate: float
    ) -> None:
        super().__init__(crops, learning_rate)
        self.network, self.criterion, self.people = network, criterion, nn.Buffer(people)

    def loss(self, batch: Batch) -> Tensor:
        frames, lengths, _ = batch.streams[self.crops.stream]
        return self.criterion(self.network(frames, lengths), torch.searchsorted(self.people, batch.speakers))


class Network(Step):
    """Embeddings from any module that maps frames (B, T, D) and lengths (B,) to (B, E).

    `network` and `loss` are classes, or partials of them. The network is given `inputs=D` if it takes that,
    and the loss `size=E` and `classes`. A LightningModule brings its own `training_step`, and needs no loss.
    """

    network: Callable[..., nn.Module]
    loss: Callable[..., nn.Module] | None = None
    epochs: Count = 10
    batch_size: Count = 64
    crop_seconds: Positive = 2.0
    learning_rate: Positive = 0.001

    def _make(self, inputs: int) -> None:
        unset = (
            inspect.signature(self.network).parameters.keys() - getattr(self.network, "keywords", {}).keys()
        )
        network = self.network(inputs=inputs) if "inputs" in unset else self.network()
        self.embedder = network.to(self.background.like).eval()

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        first = self.read(data[0])
        self.background.set(inputs=torch.tensor(first.values.shape[2]))
        self._make(first.values.shape[2])
        frames = max(round(self.crop_seconds / frame_period(first)), 1)
        crops = Crops(
            data, self.stream, frames, self.batch_size, self.epochs, int(torch.randint(1 << 31, ()))
        )
        if hasattr(self.embedder, "training_step"):
            driver(self.embedder, crops)
            return
        if self.loss is None:
            self.refuse("loss", "only a LightningModule trains without one")
        people = label_speakers(data).unique()
        with torch.no_grad():
            size = self.embedder(first.values[:1], first.lengths[:1]).shape[1]
        criterion = self.loss(size=size, classes=len(people)).to(self.background.like)
        driver(Classification(self.embedder, criterion, people, crops, self.learning_rate), data)

    def transform(self, stream: Stream) -> Stream:
        return stream.as_vectors(self.embedder(stream.values.to(self.background.like), stream.lengths))

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *args: Any) -> None:  # type: ignore[override]
        if f"{prefix}background.inputs" in state_dict:
            self._make(int(state_dict[f"{prefix}background.inputs"]))
