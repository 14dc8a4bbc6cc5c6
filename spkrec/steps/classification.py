"""How a network is trained: it learns to tell the background's speakers apart."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from spkrec.batch import Batch
from spkrec.functional.padding import ranks_within
from spkrec.metrics import eer
from spkrec.models.crops import Crops
from spkrec.models.stages import GradientStage
from spkrec.networks import embed

WARM_UP = 0.1  # the share of the updates in which the learning rate rises; it then falls to zero
VALIDATION_SHARE = 0.1  # of the voices, at most
VALIDATION_TAKES = 8  # of each voice, at most
VALIDATION_FRAMES = 400  # of each take, at most


def hold_out(crops: Crops, most: int) -> Batch | None:
    """Remove up to `most` voices from `crops`, and return some of their takes. None if there are too few.

    A voice is a speaker together with their copies at other speeds, which are removed too but not returned.
    The choice is the same for every seed.
    """
    generator, original = torch.Generator().manual_seed(0), crops.speakers == crops.voices
    voices, counts = crops.voices[original].unique(return_counts=True)
    candidates = voices[counts > 1]
    size = min(most, int(VALIDATION_SHARE * len(voices)), len(candidates))
    if size < 2:
        return None
    held = torch.isin(crops.voices, candidates[torch.randperm(len(candidates), generator=generator)[:size]])
    takes, speakers = crops.recordings[held & original], crops.speakers[held & original]
    crops.keep(~held)
    order = torch.randperm(len(takes), generator=generator)
    takes = takes[order[ranks_within(speakers[order]) < VALIDATION_TAKES]]
    takes[:, 2] = (takes[:, 2] - VALIDATION_FRAMES).clamp(min=0) // 2  # length -> start of the middle
    return crops.read(takes, VALIDATION_FRAMES)


class Classification(GradientStage):
    name = "gradient"

    def __init__(
        self,
        network: nn.Module,
        criterion: nn.Module,
        people: Tensor,
        crops: Crops,
        validation: Batch | None,
        learning_rate: float,
        weight_decay: float,
    ) -> None:
        """`people` (classes,) are the speakers of the crops, sorted. A speaker's place is their class."""
        super().__init__(crops, learning_rate)
        self.network, self.criterion, self.people = network, criterion, nn.Buffer(people)
        self.validation, self.weight_decay = validation, weight_decay

    def loss(self, batch: Batch) -> Tensor:
        frames, lengths, _ = batch.streams[self.crops.stream]
        return self.criterion(self.network(frames, lengths), torch.searchsorted(self.people, batch.speakers))

    def validate(self) -> dict[str, Tensor]:
        """The EER of the cosines between all pairs of the held-out takes."""
        if self.validation is None:
            return {}
        batch = self.validation.to(self.people.device)
        frames, lengths, _ = batch.streams[self.crops.stream]
        embeddings = embed(self.network, frames, lengths)
        directions = F.normalize(embeddings - embeddings.mean(0))
        first, second = torch.triu_indices(len(batch), len(batch), 1, device=frames.device)
        scores = (directions @ directions.T)[first, second]
        same = batch.speakers[first] == batch.speakers[second]
        if not (same.any() and scores.isfinite().all()):
            return {}
        return {"validation_eer": torch.tensor(eer(scores[same], scores[~same]))}

    def optimizer(self) -> Optimizer:
        return torch.optim.AdamW(
            self.parameters(), self.learning_rate, weight_decay=self.weight_decay, foreach=True
        )

    def scheduler(self, optimizer: Optimizer, updates: int) -> LambdaLR:
        def factor(update: int) -> float:
            progress = (update + 0.5) / updates
            return max(min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP)), 0)

        return LambdaLR(optimizer, factor)
