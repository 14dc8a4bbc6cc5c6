"""Larcher's password system: a UBM, a speaker level, and a semi-continuous HMM for each password."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores, Stream
from spkrec.buffers import Buffers
from spkrec.component import AfterTraining, Count, Fraction, NonNegative, Positive
from spkrec.functional.adaptation import map_adapt
from spkrec.functional.decoding import left_to_right, viterbi
from spkrec.functional.mixture import Mixture, frame_log_likelihoods, mean_log_likelihoods
from spkrec.functional.padding import all_pairs, chunks
from spkrec.models import password_levels as levels
from spkrec.models.base import Example, Gate, Model
from spkrec.models.mixtures import (
    load_mixture,
    pooled_statistics,
    recording_statistics,
    store_mixture,
)
from spkrec.models.password_levels import Adaptation, Level, mixtures_of, rows_of
from spkrec.models.password_noise import NOISY_DB, drowning, estimated_snr, quiet_takes
from spkrec.models.password_tables import OwnTables, stacked
from spkrec.models.password_training import enrolment_rows, fit_lips, fit_sound
from spkrec.models.stages import Driver, plain_loop
from spkrec.models.synchrony import STILL, Synchrony
from spkrec.models.video_states import frame_states, has_motion

ENVIRONMENT_RELEVANCE = 16.0
TABLE_SHARE = 0.15  # of `table_score` joins `sync_score`; a gate for each would turn more genuine takes away


class Alignment(NamedTuple):
    totals: Tensor  # (P,): the best path's log-likelihood
    paths: Tensor  # (P, T): its states
    gains: Tensor  # (P,): what the entry's own tables add to it in a quiet take; NaN where they play no part


class Password(Model):
    """Scores who speaks and which password they say, in the report's two stages.

    The defaults are the report's system. `speaker_score` is the speaker level's log-likelihood ratio per
    frame against the UBM, and the score is that of the best path through the password's HMM. `table_score`
    tells how well the lips fit a password's own tables, and `sync_score` how well they follow the sound.
    Each is NaN where its part or the video is not in use.
    """

    up_to: Literal["speaker", "hmm", "video_tables", "synchrony"] = "video_tables"  # each adds to the last
    components: Annotated[int, msgspec.Meta(ge=1, le=32767)] = 512  # of the UBM; indices take 16 bits
    iterations: Count = 10  # of EM
    adaptation: Adaptation = "liamap"  # of both levels
    speaker_relevance: Positive = 8.0
    states: Annotated[int, msgspec.Meta(ge=1, le=200)] = 20
    gaussians: Count = 20  # kept by each state
    state_relevance: Positive = 0.02
    weight_relevance: Positive = 0.2  # how many frames the UBM's weights count as
    passes: Count = 2  # of adaptation and Viterbi
    video_stream: str = "motion"
    video_states: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 32  # each has a table
    video_tables: Literal["shared", "own"] = "shared"  # by all passwords, or each password's own
    sync_values: Count = 33  # how many leading values of an audio frame predict the lips
    energy_stream: str = "energy"  # tells how noisy a take is, for the next two settings
    noisy_twin: bool = False  # noisy tests go to a second model, which alone is trained on noisy takes too
    noisy_video_weight: AfterTraining[Positive] = 1.0  # times more that own tables count as the sound drowns
    cosine_weight: NonNegative = 0.0  # of the cosine between the test's and the password's supervectors
    transition_weight: AfterTraining[NonNegative] = 1.0
    # A well-matched voice lifts the score of any words. This takes back the speaker score above a cap.
    voice_discount: AfterTraining[NonNegative] = 0.0
    voice_cap: AfterTraining[NonNegative] = 2.0
    min_motion: AfterTraining[Positive] = 0.1  # lips that part more slowly are taken for a photograph
    speaker_gate: AfterTraining[Fraction] = 0.5  # the share of impostors that `speaker_score` lets through
    sync_gate: AfterTraining[Fraction] = 0.05  # the share of dubbed takes that `sync_score` lets through

    def setup(self) -> None:
        super().setup()
        self.speakers = Buffers()  # a row per speaker; enrolled["speaker"] points into it
        self.twin = replace(self, noisy_twin=False) if self.noisy_twin else None
        self.arcs: Tensor
        self.start: Tensor
        self.end: Tensor
        for name, tensor in zip(("arcs", "start", "end"), left_to_right(self.states, 2), strict=True):
            self.register_buffer(name, tensor, persistent=False)

    @property
    def ubm(self) -> Mixture:
        return load_mixture(self.background)

    @property
    def synchrony(self) -> Synchrony:
        return Synchrony(self.stream, self.video_stream, self.sync_values, self.states, self.min_motion)

    @property
    def own_tables(self) -> OwnTables:
        return OwnTables(self.stream, self.video_stream, self.background.tensors())

    def models(self) -> list[Model]:
        return [self]  # the twin is a part of this model, with no gates or pictures of its own

    def gates(self) -> list[Gate]:
        # A few dozen takes set the lips' gate. Own tables leave room to aim at half the stated rate.
        dubbed = self.sync_gate / 2 if self.video_tables == "own" else self.sync_gate
        return [
            Gate("speaker_score", ("impostor",), self.speaker_gate, "the voice is too unlike the speaker's"),
            Gate("sync_score", ("dubbed", "shifted"), dubbed, "the lips do not follow the sound"),
        ]

    def pictures(self, examples: Mapping[str, Example], entry: int) -> dict[str, Any]:
        from spkrec.models.password_pictures import password_figures  # matplotlib is slow to import

        if self.twin and self._noisy(examples["genuine"].batch).all():
            return self.twin.pictures(examples, entry)
        return {} if self.up_to == "speaker" else password_figures(self, examples, entry)

    def _noisy(self, batch: Batch) -> Tensor:
        return estimated_snr(batch, self.energy_stream) < NOISY_DB

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """The off-line half: the UBM, then tables and synchrony from the background's own takes."""
        quiet = quiet_takes(data, self.energy_stream) if self.twin else data
        fit_sound(self, quiet, driver)
        lips = fit_lips(self, quiet, driver)
        self.background.set(**lips)
        if self.twin:  # noise would only blur what the sound teaches about the lips
            fit_sound(self.twin, data, driver)
            self.twin.background.set(**{name: tensor.clone() for name, tensor in lips.items()})

    def adapt_environment(self, data: Recordings) -> None:
        if self.twin:
            self.twin.adapt_environment(data)
        statistics = pooled_statistics(data, self.stream, self.ubm)
        store_mixture(self.background, map_adapt(self.ubm, statistics, ENVIRONMENT_RELEVANCE))

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """Append an entry per label. A speaker's passwords share a speaker level only within one call."""
        if not self.twin:
            self._append(*enrolment_rows(self, data, driver))
            return
        quiet = enrolment_rows(self, quiet_takes(data, self.energy_stream), driver)
        noisy = enrolment_rows(self.twin, data, driver)  # either may refuse a take, so neither is stored yet
        self._append(*quiet)
        self.twin._append(*noisy)

    def _append(self, speakers: Level, entries: Level) -> None:
        known = int(self.enrolled["speaker"].max()) + 1 if self.size else 0
        self.speakers.append(**speakers)
        self.enrolled.append(**entries | {"speaker": entries["speaker"] + known})

    def keep(self, entries: Tensor) -> None:
        super().keep(entries)
        if self.twin:
            self.twin.keep(entries)
        if "speaker" in self.enrolled:
            remaining, owners = self.enrolled["speaker"].unique(return_inverse=True)
            self.speakers.keep(remaining.long())
            self.enrolled.set(speaker=owners.int())

    def tables(self) -> Tensor:
        """Log transitions (V, S, S): the static table, then any that all passwords share."""
        stored = [
            self.background[name] for name in ("transitions", "video_tables") if name in self.background
        ]
        # Until the background's own alignments have given tables, every allowed arc is free.
        values = torch.vstack(stored) if stored else self.start.new_zeros(1, int(self.arcs.sum()))
        tables = values.new_full((len(values), *self.arcs.shape), -torch.inf)
        tables[:, self.arcs] = values
        return tables

    def conditions(self, batch: Batch) -> Tensor:
        """(B, T): the table of each audio frame, which is its video state or 0 without one."""
        times = self.read(batch).times
        if has_motion(batch, self.video_stream).any():
            if "video_state_scale" in self.background:
                return frame_states(self.background, batch.streams[self.video_stream], times)
            if "video_prior" in self.background:
                return self.own_tables.conditions(batch)
        return torch.zeros_like(times, dtype=torch.long)

    def decode(
        self, emissions: Tensor, lengths: Tensor, tables: Tensor, conditions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Viterbi through this model's topology, with tables (V, S, S) that conditions (P, T) pick from."""
        chosen = conditions if len(tables) > 1 else None
        tables = (self.transition_weight * tables).where(self.arcs, -torch.inf)
        return viterbi(emissions, tables, lengths, chosen, self.start, self.end)

    def align(self, batch: Batch, pairs: Tensor) -> Alignment:
        """The best paths for pairs (P, 2) of (recording, entry)."""
        audio, conditions, tables = self.read(batch), self.conditions(batch), self.tables()
        watched = self._watched(conditions, pairs)
        weights = audio.values.new_ones(len(pairs))
        if self.noisy_video_weight != 1 and watched.any():
            drowned = drowning(estimated_snr(batch, self.energy_stream))[pairs[:, 0]] * watched
            weights = weights + (self.noisy_video_weight - 1) * drowned
        totals, gains = audio.values.new_zeros(2, len(pairs), dtype=torch.float64)
        paths = pairs.new_empty(len(pairs), audio.values.shape[1])
        if not len(pairs):
            return Alignment(totals, paths, gains)
        order = pairs[:, 1].argsort(stable=True)  # so that a chunk rebuilds the states of few entries
        table_rows = self.video_states * self.states if watched.any() else 0
        for part in chunks(len(pairs), (paths.shape[1] + table_rows) * self.states, audio.values, scale=4):
            trials = order[part]
            rows, entries = pairs[trials].unbind(1)
            used, entries = entries.unique_consecutive(return_inverse=True)
            level, lengths = rows_of(self.enrolled.tensors(), used), audio.lengths[rows]
            states, listed = mixtures_of(self.ubm, level), torch.stack([rows, entries], 1)
            # Dividing the emissions weighs the tables for each take, with no copy of them for each.
            emissions = frame_log_likelihoods(audio.values, audio.lengths, states, listed)
            emissions = emissions / weights[trials, None, None]
            total, path = self.decode(emissions, lengths, tables, conditions[rows])
            if watched[trials].any():
                static, own = total, stacked(tables[0], level["video_ratios"], conditions[rows], entries)
                total, path = self.decode(emissions, lengths, *own)
                gains[trials] = (total - static).double()
            totals[trials], paths[trials] = total.double(), path
        return Alignment(totals * weights, paths, gains.where(watched, torch.nan))

    def _watched(self, conditions: Tensor, pairs: Tensor) -> Tensor:
        """(P,): whether the recording has video, and the entry has tables of its own for it."""
        if "video_ratios" not in self.enrolled:
            return torch.zeros_like(pairs[:, 0], dtype=torch.bool)
        used, entries = pairs[:, 1].unique(return_inverse=True)
        return conditions.any(1)[pairs[:, 0]] & self.enrolled["video_ratios"][used].flatten(1).any(1)[entries]

    def _speaker_likelihoods(self, audio: Stream, pairs: Tensor) -> Tensor:
        """(P,) per frame. A speaker is scored once, however many passwords they have."""
        speakers, owners = self.enrolled["speaker"][pairs[:, 1]].unique(return_inverse=True)
        count = max(len(speakers), 1)
        keys, places = (pairs[:, 0] * count + owners).unique(return_inverse=True)
        mixtures = mixtures_of(self.ubm, rows_of(self.speakers.tensors(), speakers))
        distinct = torch.stack([keys // count, keys % count], 1)
        return mean_log_likelihoods(audio.values, audio.lengths, mixtures, distinct)[places]

    def _against_ubm(self, audio: Stream, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The UBM's log-likelihood per frame (P,), and the cosines (P,) of supervectors if they count."""
        rows = pairs[:, 0]
        if not self.cosine_weight or self.up_to == "speaker":
            everyone = all_pairs(len(audio.lengths), 1, pairs.device)
            world = mean_log_likelihoods(audio.values, audio.lengths, self.ubm[None], everyone)[rows]
            return world, torch.zeros_like(world)
        statistics = recording_statistics(audio, self.ubm)  # one pass gives both
        used, entries = pairs[:, 1].unique(return_inverse=True)
        cosines = levels.supervectors(self.ubm, statistics) @ self.enrolled["supervector"][used].T
        return (statistics.log_likelihood / audio.lengths.clamp(min=1))[rows], cosines[rows, entries]

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        if not self.twin or not (noisy := self._noisy(batch)[pairs[:, 0]]).any():
            return self._scores(batch, pairs)
        if noisy.all():
            return self.twin._scores(batch, pairs)
        scores = Scores.concatenate(
            [self._scores(batch, pairs[~noisy]), self.twin._scores(batch, pairs[noisy])]
        )
        places = noisy.argsort(stable=True).argsort()
        return scores.map(lambda values: values[places])

    def _scores(self, batch: Batch, pairs: Tensor) -> Scores:
        audio, rows = self.read(batch), pairs[:, 0]
        world, cosines = self._against_ubm(audio, pairs)
        speaker_score = self._speaker_likelihoods(audio, pairs) - world
        unused = torch.full_like(speaker_score, torch.nan)
        parts = {"speaker_score": speaker_score, "table_score": unused, "sync_score": unused}
        if self.up_to == "speaker":
            return Scores.of(speaker_score, None, **parts)
        alignment, frames = self.align(batch, pairs), audio.lengths[rows].clamp(min=1)
        score = alignment.totals / frames - world + self.cosine_weight * cosines
        score = score - self.voice_discount * (speaker_score - self.voice_cap).clamp(min=0)
        parts["table_score"] = alignment.gains / frames
        if self.up_to != "synchrony":
            return Scores.of(score, None, **parts)
        sync, filmed = self.synchrony.scores(self.speakers, self.enrolled, batch, pairs, alignment.paths)
        if self.video_tables == "own":
            joined = (sync + TABLE_SHARE * parts["table_score"].nan_to_num()).clamp(min=STILL)
            sync = sync.where(sync == STILL, joined)
        return Scores.of(score, filmed, **parts | {"sync_score": sync})
