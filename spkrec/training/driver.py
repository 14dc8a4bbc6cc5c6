"""The driver of runs: stages train in Lightning, plot their curves, and share background mixtures."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import torch
from filelock import FileLock

from spkrec.batch import Recordings
from spkrec.errors import InputError
from spkrec.files import digest, source_digest
from spkrec.functional.mixture import Mixture
from spkrec.models.mixtures import MixtureTraining, load_mixture
from spkrec.models.stages import Stage, plain_loop
from spkrec.recognizer import System
from spkrec.reporting.job import JobLog
from spkrec.training.loop import fit
from spkrec.training.settings import Hardware


class LightningDriver:
    def __init__(
        self,
        hardware: Hardware,
        device: torch.device,
        cache_dir: Path,
        log: JobLog | None,
        given: dict[str, Mixture],
    ) -> None:
        """`given` holds background mixtures, by stream, that stand in for training one."""
        self.hardware, self.device, self.cache_dir = hardware, device, cache_dir
        self.log, self.given = log, given
        self.names: Counter[str] = Counter()

    def __call__(self, stage: Stage, data: Recordings) -> None:
        curves = self._train(stage, data, self.hardware)
        name = f"background_{stage.name}" if stage.reuse_key else stage.name
        self.names[name] += 1
        name += f"_{self.names[name]}" if self.names[name] > 1 else ""  # so that no two curves merge
        if self.log:
            for step, values in enumerate(curves):
                for key, value in values.items():
                    self.log.scalar(f"{name}/{key}", value, step)

    def unlogged(self, stage: Stage, data: Recordings) -> None:
        """The driver of the throwaway models that find thresholds."""
        if stage.reuse_key:
            self._train(stage, data, self.hardware.alone())
        else:
            plain_loop(stage, data)

    def _train(self, stage: Stage, data: Recordings, hardware: Hardware) -> list[dict[str, float]]:
        fingerprint = getattr(data, "fingerprint", None)
        if not (stage.reuse_key and fingerprint):
            return fit(stage, data, self.device, hardware, None)
        if isinstance(stage, MixtureTraining) and stage.stream in self.given:
            mixture = self.given[stage.stream].to(self.device)
            if (size := len(mixture.weights)) != stage.schedule[-1]:
                raise InputError(f"the given background has {size} components; set model.components={size}")
            stage.restore({"position": stage.steps, **vars(mixture[None])})
            return []
        key = digest(stage.reuse_key, fingerprint, source_digest())
        checkpoint = self.cache_dir / "backgrounds" / f"{key}.pt"
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        # A job that needs the same mixture waits here, and then finds it finished. Launched ranks
        # take no lock: the others would time out while the first one waited.
        with FileLock(checkpoint.with_suffix(".lock")) if not hardware.launched else nullcontext():
            return fit(stage, data, self.device, hardware, checkpoint)


def given_backgrounds(source: System, system: System) -> dict[str, Mixture]:
    """The UBMs of `source`, by stream, once it is sure that `system` has the same features."""
    found = {m.stream: load_mixture(m.background) for m in source.model.models() if "means" in m.background}
    if not found or source.needs("changes_features"):
        raise InputError("the given background holds no UBM of plain features")
    if not system.needs("background_settings"):
        raise InputError("this model has no background to be given")
    if system.needs("changes_features"):
        raise InputError("this model's UBM is not of plain features, so it cannot be given one")
    for stream in found:
        ours = system.front_ends[stream].spec() if stream in system.front_ends else {}
        theirs = source.front_ends[stream].spec()
        if differing := [f"{key}={value}" for key, value in theirs.items() if ours.get(key) != value]:
            raise InputError(
                f"the given background was trained on other features: it has {', '.join(differing)}"
            )
    if source.channel.without_noise().spec() != system.channel.without_noise().spec():
        raise InputError("the given background was trained through another channel")
    return found
