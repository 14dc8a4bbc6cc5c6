"""A run's way of fitting: each part is trained once, and from then on comes from the cache."""

import functools
import pickle
import random
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from hydra.utils import get_object

from spkrec.buffers import tensor_digest
from spkrec.data.store import Store
from spkrec.data.takes import Takes
from spkrec.files import digest
from spkrec.models.parts import Part
from spkrec.models.stages import Driver, Stage
from spkrec.provenance import code_digest
from spkrec.ranks import Ranks
from spkrec.recognizer.fitter import Fitter
from spkrec.training.arguments import deciding, stage_arguments
from spkrec.training.checkpoints import Resumption
from spkrec.training.driver import RunDriver
from spkrec.training.loggers import Curves


@dataclass(kw_only=True)
class RunFitter(Fitter):
    stages: RunDriver
    trained: list[str] = field(default_factory=list)  # the names of parts
    reused: list[str] = field(default_factory=list)
    seeded: list[str] = field(default_factory=list)  # those that the seed may have decided
    titles: Counter[str] = field(default_factory=Counter)
    descents: int = 0  # how many stages have followed a gradient

    def for_thresholds(self) -> "RunFitter":
        """One for the throwaway systems that find thresholds. It works alone, and draws no curves."""
        alone = replace(self.stages, devices=[self.stages.device], ranks=Ranks(), curves=None)
        return RunFitter(store=Store(self.store.cache, resident=self.store.resident), stages=alone)

    def driver(self) -> Driver:
        return functools.partial(self._drive, "", None, [])

    def reseed(self) -> None:
        """Whatever was trained or reused so far, users' code draws the same random numbers from here on."""
        seed = self.stages.settings.seed
        torch.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)

    def fit(self, part: Part, takes: Takes, device: torch.device) -> None:
        """A job that needs the same part at the same time waits for it, and then finds it finished."""
        cache, ranks, fingerprint = self.store.cache, self.store.ranks, takes.fingerprint()
        assert cache is not None and fingerprint is not None
        inputs = digest(part.settings, tensor_digest(part.owner.state_dict()), part.owner.code(), fingerprint)
        # Only training shows whether a part depends on the seed and the optimiser, so both keys are tried.
        steady, seeded = (digest(inputs, self._choices(by_gradient)) for by_gradient in (False, True))
        with cache.lock("parts", inputs) if ranks.first else nullcontext():
            found = (cache.read("parts", steady) or cache.read("parts", seeded)) if ranks.first else None
            if found := ranks.from_first(found):
                tensors, points = found
                part.module.load_state_dict(tensors)
                self._curves.replay(points)
                self.reused.append(part.name)
            else:
                self._train_and_store(part, takes, device, steady, seeded)
                self.trained.append(part.name)
            if not cache.path("parts", steady).exists():
                self.seeded.append(part.name)
        self.reseed()

    def _train_and_store(
        self, part: Part, takes: Takes, device: torch.device, steady: str, seeded: str
    ) -> None:
        """Under the key `seeded` if training drew a random number or followed a gradient, else `steady`."""
        takes.prepare(self.store, part.name)
        self.reseed()
        generators, descents, first_point = _generator_states(device), self.descents, len(self._curves.points)
        label = "background" if part.name == "model" else part.name.removeprefix("model.")
        checkpoints: list[str] = []
        self.train(part, takes, device, functools.partial(self._drive, f"{label}_", seeded, checkpoints))
        if (cache := self.store.cache) and self.store.ranks.first:
            by_chance = self.descents > descents or _generator_states(device) != generators
            key = seeded if by_chance else steady
            cache.write("parts", key, part.learnt(), self._curves.points[first_point:])
            for checkpoint in checkpoints:
                cache.remove("checkpoints", checkpoint)

    @functools.cached_property
    def _curves(self) -> Curves:
        return self.stages.curves or Curves()

    def _choices(self, by_gradient: bool) -> str:
        """A digest of what the config adds to a part's own settings."""
        settings = self.stages.settings
        callbacks = self.stages.callbacks
        objects = [*callbacks, settings.optimizer, settings.scheduler] if by_gradient else callbacks
        code = code_digest(*(get_object(spec["_target_"]) for spec in objects if spec))
        chance = (settings.seed, self.store.ranks.count) if by_gradient else None
        return digest(deciding(stage_arguments(settings.trainer, by_gradient)), objects, code, chance)

    def _drive(self, prefix: str, key: str | None, checkpoints: list[str], stage: Any, data: Any) -> None:
        """`key` is that of the part in training, and `checkpoints` collects those of its stages."""
        if not isinstance(stage, Stage) or type(stage).use_optimizer is not Stage.use_optimizer:
            self.descents += 1
        title = prefix + getattr(stage, "name", "gradient")
        self.titles[title] += 1
        if self.titles[title] > 1:  # so that no two curves merge
            title += f"_{self.titles[title]}"
        resumption = None
        if key and self.store.cache:
            checkpoints.append(digest(key, len(checkpoints)))
            resumption = Resumption(self.store.cache, checkpoints[-1], self._curves, self.store.ranks)
        self.stages.run(title, stage, data, resumption)


def _generator_states(device: torch.device) -> list[Any]:
    """Of every global generator that `reseed` sets."""
    states = [torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), random.getstate()]
    if device.type == "cuda":
        states.append(torch.cuda.get_rng_state(device).tolist())
    return states
