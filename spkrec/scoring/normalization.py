"""Score normalisation against a cohort of background speakers, for any model."""

import copy
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from torch import Tensor

from spkrec.batch import Batch, Mapped, Recordings, Scores, Stream
from spkrec.component import Count
from spkrec.errors import InputError
from spkrec.functional.padding import chunks, ranks_within
from spkrec.models.base import Model, label_speakers
from spkrec.models.composite import Composite
from spkrec.models.stages import Driver, plain_loop

MAX_FRAMES = 600  # of each cohort recording that is kept for Z normalisation


class Normalized(Composite):
    """Standardises a model's scores by those of impostors. The claimed speaker never counts as one.

    z: by the entry's scores on cohort recordings.  t: by the test's scores on cohort entries.
    s: the mean of both.  cohort: minus the log of the cohort's mean likelihood, with no scaling.
    With fewer than `min_cohort` people in the background, scores stay as they are.
    """

    model: Model
    method: Literal["z", "t", "s", "cohort"] = "s"
    cohort_size: Count = 200  # at most
    min_cohort: Count = 8  # people; the mean and spread of a few add more noise than they remove
    top: Count | None = None  # adaptive: only this many of the highest impostor scores count

    background_settings: ClassVar[tuple[str, ...]] = ("method", "cohort_size", "min_cohort")
    background_holds_speakers: ClassVar[bool] = True

    def setup(self) -> None:
        super().setup()
        self.needed: float = self.min_cohort
        self.cohort = copy.deepcopy(self.model) if self.method != "z" else None

    def parts(self) -> list[Model]:
        return [self.model]

    def notes(self) -> list[str]:
        lacking = "speakers" not in self.background
        return [f"scores are not normalised: a cohort needs {self.min_cohort} speakers"] * lacking

    def hold_scale(self) -> None:
        self.needed = 0 if "speakers" in self.background else torch.inf

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        super().fit_background(data, driver)
        speakers = label_speakers(data)
        self.background.clear()
        if self.cohort is not None:
            self.cohort = copy.deepcopy(self.model)
            self.cohort.keep(speakers[:0])
        if len(speakers.unique()) < self.needed:
            return
        chosen = ranks_within(speakers).argsort(stable=True)[: self.cohort_size]  # as many people as possible
        places = torch.full_like(speakers, -1).scatter(0, chosen, torch.arange(len(chosen)).to(chosen))

        def members(batch: Batch) -> Batch:
            labels = places[batch.labels]
            return replace(batch, labels=labels).select((labels >= 0).nonzero()[:, 0])

        holding = [index for index, batch in enumerate(data) if len(members(batch))]
        cohort = Mapped(holding, lambda index: members(data[index]))
        self.background.set(speakers=speakers[chosen])
        if self.cohort is not None:
            self.cohort.enroll(cohort, driver)
        if self.method in ("z", "s"):
            self._keep_one_recording_each(cohort)

    def _keep_one_recording_each(self, cohort: Recordings) -> None:
        seen, parts = torch.zeros_like(self.background["speakers"], dtype=torch.bool), []
        for batch in cohort:
            fresh = (ranks_within(batch.labels) == 0) & ~seen[batch.labels]
            parts.append(batch.select(fresh.nonzero()[:, 0]).map(lambda stream: stream.head(MAX_FRAMES)))
            seen[batch.labels] = True
        order = torch.cat([part.labels for part in parts]).argsort()
        for name in parts[0].streams:
            stream = Stream.concatenate([part.streams[name] for part in parts]).select(order)
            self.background.set(**{f"{name}_{part}": tensor for part, tensor in stream._asdict().items()})

    def adapt_environment(self, data: Recordings) -> None:
        raise InputError("a cohort cannot follow a new environment; adapt a model without normalisation")

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        super().enroll(data, driver)
        if "speakers" not in self.background:
            return
        self.enrolled.append(speakers=label_speakers(data))
        if self.method in ("z", "s"):
            names = [
                key.removesuffix("_values") for key in self.background.tensors() if key.endswith("_values")
            ]
            streams = {
                name: Stream(*(self.background[f"{name}_{p}"] for p in Stream._fields)) for name in names
            }
            cohort = self.background["speakers"]
            scores = self.model(Batch(streams, torch.zeros_like(cohort), cohort)).value.T
            self.enrolled.set(impostors=self._summarize(scores, self.enrolled["speakers"]))

    def _summarize(self, scores: Tensor, claimed: Tensor) -> Tensor:
        """Cohort scores (N, C) and the speaker claimed in each row -> a centre and a scale (N, 2)."""
        scores = scores.masked_fill(claimed[:, None] == self.background["speakers"], -torch.inf)
        if self.top:
            scores = scores.topk(min(self.top, scores.shape[1])).values
        usable = scores.isfinite()
        count = usable.sum(1)
        if self.method == "cohort":
            return torch.stack([scores.logsumexp(1) - count.log(), torch.ones_like(scores[:, 0])], 1)
        mean = scores.where(usable, 0).sum(1) / count
        variance = (scores - mean[:, None]).where(usable, 0).square().sum(1) / count
        return torch.stack([mean, variance.sqrt().clamp(min=1e-6)], 1)

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        raw, (recordings, entries), summaries = self.model(batch, pairs), pairs.unbind(1), []
        if "speakers" not in self.background:
            return raw
        if self.method in ("z", "s"):
            summaries.append(self.enrolled["impostors"][entries])
        if self.cohort is not None:
            scores, claimed = self.cohort(batch).value, self.enrolled["speakers"][entries]
            summary = self._summarize(scores, claimed.new_full((len(scores),), -1))[recordings]
            inside = torch.isin(claimed, self.background["speakers"]).nonzero()[:, 0]
            for part in chunks(len(inside), scores.shape[1], scores):
                trials = inside[part]
                summary[trials] = self._summarize(scores[recordings[trials]], claimed[trials])
            summaries.append(summary)
        centres, scales = torch.stack(summaries).unbind(2)
        return Scores.of(((raw.value - centres) / scales).mean(0), raw.valid, **raw.parts)
