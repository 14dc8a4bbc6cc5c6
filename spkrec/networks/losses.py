"""Losses from embeddings (B, size) and labels (B,) below `classes` to a scalar."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spkrec.kernels import full_precision


class Softmax(nn.Module):
    """Cross-entropy after one hidden layer, as x-vectors were first trained. PLDA suits its embeddings."""

    def __init__(self, size: int, classes: int):
        super().__init__()
        hidden = [nn.ReLU(), nn.BatchNorm1d(size), nn.Linear(size, size), nn.ReLU(), nn.BatchNorm1d(size)]
        self.classifier = nn.Sequential(*hidden, nn.Linear(size, classes))

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.classifier(embeddings), labels)


class AdditiveMargin(nn.Module):
    """Cross-entropy of `scale` times the cosines to each class's centre, with a margin against the right one.

    That class's cos θ becomes cos(θ + margin) if `angular` (J. Deng and others, 2019), else cos θ - margin
    (F. Wang and others, 2018).
    """

    def __init__(
        self, size: int, classes: int, margin: float = 0.2, scale: float = 30.0, angular: bool = True
    ):
        super().__init__()
        self.margin, self.scale, self.angular = margin, scale, angular
        self.centres = nn.Parameter(nn.init.xavier_normal_(torch.empty(classes, size)))

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        with full_precision(embeddings.device):  # 16 bits cannot tell small angles apart
            cosines = F.normalize(embeddings.to(self.centres.dtype)) @ F.normalize(self.centres).T
            own = self._with_margin(cosines.gather(1, labels[:, None]))
            return F.cross_entropy(self.scale * cosines.scatter(1, labels[:, None], own), labels)

    def _with_margin(self, cosines: Tensor) -> Tensor:
        if not self.angular:
            return cosines - self.margin
        angles = cosines.clamp(-1 + 1e-6, 1 - 1e-6).acos() + self.margin
        # Past π the cosine would rise again, and reward a worse embedding.
        return torch.where(angles < math.pi, angles.cos(), cosines + math.cos(self.margin) - 1)
