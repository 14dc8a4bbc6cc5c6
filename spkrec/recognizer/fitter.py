"""How training is carried out. A run has a subclass, which adds curves, ranks and the cache."""

from dataclasses import dataclass, field

import torch

from spkrec.data.store import Store
from spkrec.data.takes import Takes
from spkrec.kernels import full_precision
from spkrec.models.parts import Part
from spkrec.models.stages import Driver, plain_loop


@dataclass
class Fitter:
    store: Store = field(default_factory=Store)

    def driver(self) -> Driver:
        """The driver of enrolment's stages."""
        return plain_loop

    def fit(self, part: Part, takes: Takes, device: torch.device) -> None:
        """Fit one part on the streams that it reads."""
        self.train(part, takes, device, self.driver())

    def train(self, part: Part, takes: Takes, device: torch.device, driver: Driver) -> None:
        assert part.fit is not None
        part.module.train()
        with torch.enable_grad(), full_precision(device):
            part.fit(takes.batches(device, takes.entries()), driver)
        part.module.eval()
