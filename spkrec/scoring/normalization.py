"""Score normalisation against a cohort of background speakers, for any model."""

from dataclasses import replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from spkrec.batch import Batch, Mapped, Recordings, Scores, Stream
from spkrec.buffers import under
from spkrec.component import AfterTraining, Count
from spkrec.errors import InputError
from spkrec.functional.padding import chunks, ranks_within
from spkrec.models.base import Model, count_labels, label_speakers
from spkrec.models.composite import Composite
from spkrec.models.parts import MORE_THAN_ANY_CORPUS, Part
from spkrec.models.stages import Driver, plain_loop

MAX_FRAMES = 600  # of each cohort recording that is kept for Z normalisation
ROWS, RECORDINGS = "rows/", "recordings/"  # how the names of the cohort's tensors start


class Normalized(Composite):
    """Standardises a model's scores by those of impostors. The claimed speaker never counts as one.

    z       by the mean and spread of the entry's scores on cohort recordings
    t       by those of the test's scores on cohort entries
    s       the mean of the z and t results
    cohort  subtracts the log of the test's mean likelihood under the cohort, with no scaling

    With fewer than `min_cohort` people in the background, scores stay as they are.
    """

    model: Model
    method: AfterTraining[Literal["z", "t", "s", "cohort"]] = "s"
    cohort_size: Count = 200  # at most
    min_cohort: Count = 8  # people; the mean and spread of a few add more noise than they remove
    top: AfterTraining[Count | None] = None  # adaptive: only this many of the highest impostor scores count
    symmetric: bool = False  # z scores the entry's own takes against cohort entries, so no frames are kept

    background_holds_speakers: ClassVar[bool] = True

    def named_members(self, name: str) -> dict[str, Model]:
        return {name: self.model}

    def parts(self, name: str = "model") -> list[Part]:
        inner = self.model.parts(name)
        streams = tuple(dict.fromkeys(stream for part in inner for stream in part.streams))
        own = nn.ModuleDict({"background": self.background, "enrolled": self.enrolled})
        # Nested normalisations need distinct names: model.cohort, then model.cohort.cohort.
        label = f"{inner[-1].name}.cohort" if isinstance(self.model, Normalized) else f"{name}.cohort"
        return [*inner, Part(label, self, own, self.training_spec(), streams, self.fit_cohort)]

    @property
    def has_cohort(self) -> bool:
        return "speakers" in self.background

    def notes(self) -> list[str]:
        if self.has_cohort:
            return []
        return [f"scores are not normalised: a cohort needs {self.min_cohort} speakers"]

    def hold_scale(self) -> None:
        """Make later fits normalise if and only if this one does, however many people they are given."""
        self.min_cohort = 1 if self.has_cohort else MORE_THAN_ANY_CORPUS

    def fit_cohort(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """Enrol background speakers as a second gallery of the inner model, which is fitted by now."""
        speakers = label_speakers(data)
        self.background.clear()
        if len(speakers.unique()) < self.min_cohort:
            return
        # Every speaker's first label comes before anyone's second, to get as many people as possible.
        chosen = ranks_within(speakers).argsort(stable=True)[: self.cohort_size]
        # Each label's entry in the cohort, or -1.
        places = torch.full_like(speakers, -1).scatter(0, chosen, torch.arange(len(chosen)).to(chosen))

        def members(batch: Batch) -> Batch:
            labels = places[batch.labels]
            return replace(batch, labels=labels).select((labels >= 0).nonzero()[:, 0])

        holding = [index for index, batch in enumerate(data) if (places[batch.labels] >= 0).any()]
        takes = Mapped(holding, lambda index: members(data[index])).kept_if_small()
        cohort = self.model.with_rows({})
        cohort.enroll(takes, driver)
        self.background.set(speakers=speakers[chosen])
        self.store_rows(cohort.rows())
        if not self.symmetric:
            self.store_recordings(_one_recording_each(takes))

    def store_rows(self, rows: dict[str, Tensor]) -> None:
        """Keep the cohort's rows in the background. Torch allows no dot in a buffer's name."""
        self.background.set(**{ROWS + name.replace(".", ":"): tensor for name, tensor in rows.items()})

    def store_recordings(self, streams: dict[str, Stream]) -> None:
        for name, stream in streams.items():
            self.background.set(
                **{f"{RECORDINGS}{name}/{key}": part for key, part in stream._asdict().items()}
            )

    def cohort(self) -> Model:
        """The inner model, with the cohort as its entries."""
        rows = under(ROWS, self.background.tensors())
        return self.model.with_rows({name.replace(":", "."): tensor for name, tensor in rows.items()})

    def cohort_recordings(self) -> Batch:
        """One recording of each cohort entry, for Z normalisation."""
        stored, speakers = under(RECORDINGS, self.background.tensors()), self.background["speakers"]
        names = {key.rpartition("/")[0] for key in stored}
        streams = {name: Stream(**under(f"{name}/", stored)) for name in names}
        return Batch(streams, torch.zeros_like(speakers), speakers)

    def adapt_environment(self, data: Recordings) -> None:
        raise InputError("a cohort cannot follow a new environment; adapt a model without normalisation")

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        known = self.size
        super().enroll(data, driver)
        if not self.has_cohort:
            return
        speakers = label_speakers(data)
        self.enrolled.append(speakers=speakers)
        if self.method in ("z", "s"):
            summaries = self._by_own_takes(data) if self.symmetric else self._by_recordings(known, speakers)
            self.enrolled.append(impostors=summaries)

    def _by_recordings(self, known: int, speakers: Tensor) -> Tensor:
        """Score the cohort's recordings against the N newest entries, and summarise each entry's (N, 2).

        `known` entries came before them, and `speakers` (N,) are theirs.
        """
        recordings, summaries = self.cohort_recordings(), []
        tests, entries = (
            torch.arange(size, device=speakers.device) for size in (len(recordings), len(speakers))
        )
        for part in chunks(len(speakers), len(recordings), speakers):
            pairs = torch.cartesian_prod(tests, known + entries[part])
            scores = self.model(recordings, pairs).value.view(len(recordings), -1)
            summaries.append(self._summarize(scores.T, speakers[part]))
        return torch.cat(summaries)

    def _by_own_takes(self, data: Recordings) -> Tensor:
        """Summaries (labels, 2) of each label's takes against the cohort's entries, averaged over takes."""
        cohort, labels = self.cohort(), torch.cat([batch.labels for batch in data])
        summaries = torch.cat([self._summarize(cohort(batch).value, batch.speakers) for batch in data])
        valid = summaries.isfinite().all(1)
        means = summaries.new_zeros(count_labels(data), 2)
        return (
            means.index_add_(0, labels[valid], summaries[valid])
            / labels[valid].bincount(minlength=len(means))[:, None]
        )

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
        raw = self.model(batch, pairs)
        if not self.has_cohort:
            return raw
        recordings, entries = pairs.unbind(1)
        summaries = []
        if self.method in ("z", "s"):
            summaries.append(self.enrolled["impostors"][entries])
        if self.method != "z":
            scores, claimed = self.cohort()(batch).value, self.enrolled["speakers"][entries]
            # One summary per recording serves every trial, except those whose claimed speaker is in the
            # cohort. These are summarised again without that speaker.
            nobody = claimed.new_full((len(scores),), -1)
            summary = self._summarize(scores, nobody)[recordings]
            inside = torch.isin(claimed, self.background["speakers"]).nonzero()[:, 0]
            for part in chunks(len(inside), scores.shape[1], scores):
                trials = inside[part]
                summary[trials] = self._summarize(scores[recordings[trials]], claimed[trials])
            summaries.append(summary)
        centres, scales = torch.stack(summaries).unbind(2)
        return Scores.of(((raw.value - centres) / scales).mean(0), raw.valid, **raw.parts)


def _one_recording_each(takes: Recordings) -> dict[str, Stream]:
    """The start of each label's first recording, in the order of the labels."""
    seen, firsts = takes[0].labels.new_zeros(count_labels(takes), dtype=torch.bool), []
    for batch in takes:
        fresh = (ranks_within(batch.labels) == 0) & ~seen[batch.labels]
        firsts.append(batch.select(fresh.nonzero()[:, 0]).map(lambda stream: stream.head(MAX_FRAMES)))
        seen[batch.labels] = True
    order = torch.cat([batch.labels for batch in firsts]).argsort()
    return {
        name: Stream.concatenate([batch.streams[name] for batch in firsts]).select(order)
        for name in firsts[0].streams
    }
