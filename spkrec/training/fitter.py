"""A run's way of fitting: each part is trained once, in Lightning, and from then on comes from the cache."""

import functools
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from hydra.utils import get_object

from spkrec.buffers import tensor_digest
from spkrec.data.store import Store
from spkrec.data.takes import Takes
from spkrec.files import digest
from spkrec.models.parts import Part
from spkrec.models.stages import Driver, Stage, plain_loop
from spkrec.provenance import code_digest
from spkrec.ranks import Ranks
from spkrec.recognizer.fitter import Fitter
from spkrec.training.arguments import deciding, stage_arguments
from spkrec.training.checkpoints import Resumption
from spkrec.training.driver import LightningDriver
from spkrec.training.loggers import Curves


@dataclass(kw_only=True)
class RunFitter(Fitter):
    lightning: LightningDriver
    trained: list[str] = field(default_factory=list)  # the names of parts
    reused: list[str] = field(default_factory=list)
    titles: Counter[str] = field(default_factory=Counter)
    descents: int = 0  # how many stages have followed a gradient

    def for_thresholds(self) -> "RunFitter":
        """One for the throwaway systems that find thresholds. It works alone, and draws no curves."""
        alone = replace(self.lightning, devices=[self.lightning.device], ranks=Ranks(), curves=None)
        return RunFitter(store=Store(self.store.cache, resident=self.store.resident), lightning=alone)

    def driver(self) -> Driver:
        return functools.partial(self._drive, "", None, [])

    def fit(self, part: Part, takes: Takes, device: torch.device) -> None:
        """A job that needs the same part at the same time waits for it, and then finds it finished."""
        cache, ranks, fingerprint = self.store.cache, self.store.ranks, takes.fingerprint()
        assert cache is not None and fingerprint is not None
        inputs = digest(part.settings, tensor_digest(part.owner.state_dict()), part.owner.code(), fingerprint)
        # Which key it gets shows only in training, so both are tried.
        steady, seeded = (digest(inputs, self._choices(by_gradient)) for by_gradient in (False, True))
        with cache.lock("parts", inputs) if ranks.first else nullcontext():
            found = ranks.from_first(
                ranks.first and (cache.read("parts", steady) or cache.read("parts", seeded))
            )
            if found:
                part.module.load_state_dict(found[0])
                self._curves.replay(found[1])
                self.reused.append(part.name)
                return
            takes.prepare(self.store, part.name)
            torch.manual_seed(self.lightning.settings.seed)  # whatever was trained or reused before it
            before, first_point = (torch.get_rng_state(), self.descents), len(self._curves.points)
            label, checkpoints = (
                "background" if part.name == "model" else part.name.removeprefix("model."),
                list[str](),
            )
            self.train(part, takes, device, functools.partial(self._drive, f"{label}_", seeded, checkpoints))
            self.trained.append(part.name)
            if ranks.first:
                by_chance = self.descents > before[1] or not torch.equal(torch.get_rng_state(), before[0])
                cache.write(
                    "parts", seeded if by_chance else steady, part.learnt(), self._curves.points[first_point:]
                )
                for checkpoint in checkpoints:
                    cache.remove("checkpoints", checkpoint)

    @functools.cached_property
    def _curves(self) -> Curves:
        return self.lightning.curves or Curves([])

    def _choices(self, by_gradient: bool) -> str:
        """A digest of what the config adds to a part's own settings."""
        settings = self.lightning.settings
        callbacks = list(filter(None, settings.callbacks.values())) if self.lightning.curves else []
        objects = [*callbacks, settings.optimizer, settings.scheduler] if by_gradient else callbacks
        code = code_digest(*(get_object(spec["_target_"]) for spec in objects if spec))
        chance = (settings.seed, self.store.ranks.count) if by_gradient else None
        return digest(deciding(stage_arguments(settings.trainer, by_gradient)), objects, code, chance)

    def _drive(self, prefix: str, key: str | None, checkpoints: list[str], stage: Any, data: Any) -> None:
        """`key` is that of the part in training, and `checkpoints` collects those of its stages."""
        self.descents += not isinstance(stage, Stage) or type(stage).use_optimizer is not Stage.use_optimizer
        if (
            self.lightning.curves is None
            and isinstance(stage, Stage)
            and not self.lightning.settings.steers_passes
        ):
            plain_loop(stage, data)
            return
        title = prefix + getattr(stage, "name", "gradient")
        self.titles[title] += 1
        title += f"_{self.titles[title]}" if self.titles[title] > 1 else ""  # so that no two curves merge
        resumption = None
        if key and self.store.cache:
            checkpoints.append(digest(key, len(checkpoints)))
            resumption = Resumption(self.store.cache, checkpoints[-1], self._curves, self.store.ranks)
        self.lightning.run(title, stage, data, resumption)
