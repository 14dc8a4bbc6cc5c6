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
from spkrec.models.password_noise import NOISY_DB, estimated_snr, noisiness, quiet_takes
from spkrec.models.password_tables import OwnTables, stack_tables
from spkrec.models.password_training import enrolment_rows, fit_lips, fit_sound
from spkrec.models.stages import Driver, plain_loop
from spkrec.models.synchrony import STILL, Synchrony
from spkrec.models.video_states import frame_states, has_motion

ENVIRONMENT_RELEVANCE = 16.0  # of the MAP that moves the UBM's means in `adapt_environment`
# This share of `table_score` is added to `sync_score`. A gate for each would reject more genuine takes.
TABLE_SHARE = 0.15


class Alignment(NamedTuple):
    totals: Tensor  # (P,): the best path's log-likelihood
    paths: Tensor  # (P, T): its states
    gains: Tensor  # (P,): what the entry's own tables add to `totals`, before any weight for noise; else NaN


class Password(Model):
    """Scores who speaks and which password they say. See docs/passwords.md.

    The defaults are Larcher's system. `speaker_score` is the speaker level's log-likelihood ratio per
    frame against the UBM, and the score is that of the best path through the password's HMM. `table_score`
    tells how well the lips fit a password's own tables, and `sync_score` how well they follow the sound.
    Each is NaN where its part or the video is not in use.
    """

    up_to: Literal["speaker", "hmm", "video_tables", "synchrony"] = "video_tables"  # each adds to the last
    components: Annotated[int, msgspec.Meta(ge=1, le=32767)] = 512  # of the UBM; indices take 16 bits
    iterations: Count = 10  # of EM
    adaptation: Adaptation = "liamap"  # of both levels
    speaker_relevance: Positive = 8.0  # MAP's relevance factor, from the UBM to a speaker
    states: Annotated[int, msgspec.Meta(ge=1, le=200)] = 20  # of each password's HMM
    gaussians: Count = 20  # kept by each state
    state_relevance: Positive = 0.02  # MAP's relevance factor, from a speaker to a state
    weight_relevance: Positive = 0.2  # how many frames the UBM's weights count as
    passes: Count = 2  # of adaptation and Viterbi
    video_stream: str = "motion"
    video_states: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 32  # each has a table
    video_tables: Literal["shared", "own"] = "shared"  # one set for all passwords, or a set for each
    sync_values: Count = 33  # how many leading values of an audio frame predict the lips
    energy_stream: str = "energy"  # the stream that a take's noise is estimated from
    noisy_twin: bool = False  # a second model, trained on noisy takes too, scores the noisy tests
    noisy_video_weight: AfterTraining[Positive] = 1.0  # multiplies own tables' scores in the noisiest takes
    cosine_weight: NonNegative = 0.0  # of the cosine between the test's and the password's supervectors
    transition_weight: AfterTraining[NonNegative] = 1.0  # multiplies the log transitions
    # A well-matched voice lifts the score of any words. So the part of `speaker_score` above `voice_cap`,
    # times `voice_discount`, is taken off the score.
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
        for name, tensor in zip(
            ("arcs", "start", "end"), left_to_right(self.states, max_jump=2), strict=True
        ):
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
        # Only a few dozen takes set the lips' gate, so it is uncertain. Own tables tell dubbed takes apart
        # well enough to afford a margin: half of the stated rate.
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
        """Learn the UBM, then the tables and synchrony, from the background's own passwords."""
        quiet = quiet_takes(data, self.energy_stream) if self.twin else data
        fit_sound(self, quiet, driver)
        lips = fit_lips(self, quiet, driver)
        self.background.set(**lips)
        if self.twin:  # it copies what the quiet takes taught about the lips, since noise would blur that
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
        """Store new rows. The entries count their speakers from 0, so the known speakers' number is added."""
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
        """(B, T): the number of each audio frame's table: its video state, or 0 for the static table."""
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
        with_tables = self._own_tables_apply(conditions, pairs)
        weights = audio.values.new_ones(len(pairs))  # of each trial's transitions against its emissions
        if self.noisy_video_weight != 1 and with_tables.any():
            noise = noisiness(estimated_snr(batch, self.energy_stream))[pairs[:, 0]] * with_tables
            weights = weights + (self.noisy_video_weight - 1) * noise
        totals, gains = audio.values.new_zeros(2, len(pairs), dtype=torch.float64)
        paths = pairs.new_empty(len(pairs), audio.values.shape[1])
        if not len(pairs):
            return Alignment(totals, paths, gains)
        order = pairs[:, 1].argsort(stable=True)  # so that a chunk rebuilds the states of few entries
        table_rows = self.video_states * self.states if with_tables.any() else 0
        for part in chunks(len(pairs), (paths.shape[1] + table_rows) * self.states, audio.values, scale=4):
            trials = order[part]
            rows, entries = pairs[trials].unbind(1)
            used, entries = entries.unique_consecutive(return_inverse=True)
            level, lengths = rows_of(self.enrolled.tensors(), used), audio.lengths[rows]
            states, listed = mixtures_of(self.ubm, level), torch.stack([rows, entries], 1)
            # Dividing the emissions now and multiplying the totals later weighs the transitions,
            # without a copy of the tables for each trial.
            emissions = frame_log_likelihoods(audio.values, audio.lengths, states, listed)
            emissions = emissions / weights[trials, None, None]
            total, path = self.decode(emissions, lengths, tables, conditions[rows])
            if with_tables[trials].any():
                static_total = total
                own, picks = stack_tables(tables[0], level["video_ratios"], conditions[rows], entries)
                total, path = self.decode(emissions, lengths, own, picks)
                gains[trials] = (total - static_total).double()
            totals[trials], paths[trials] = total.double(), path
        return Alignment(totals * weights, paths, gains.where(with_tables, torch.nan))

    def _own_tables_apply(self, conditions: Tensor, pairs: Tensor) -> Tensor:
        """(P,): whether the recording has video, and the entry has tables of its own for it."""
        if "video_ratios" not in self.enrolled:
            return torch.zeros_like(pairs[:, 0], dtype=torch.bool)
        used, entries = pairs[:, 1].unique(return_inverse=True)
        return conditions.any(1)[pairs[:, 0]] & self.enrolled["video_ratios"][used].flatten(1).any(1)[entries]

    def _speaker_likelihoods(self, audio: Stream, pairs: Tensor) -> Tensor:
        """(P,): log-likelihoods per frame under the speaker level, scoring a speaker once per recording."""
        speakers, owners = self.enrolled["speaker"][pairs[:, 1]].unique(return_inverse=True)
        count = max(len(speakers), 1)
        keys, places = (pairs[:, 0] * count + owners).unique(return_inverse=True)
        mixtures = mixtures_of(self.ubm, rows_of(self.speakers.tensors(), speakers))
        distinct = torch.stack([keys // count, keys % count], 1)
        return mean_log_likelihoods(audio.values, audio.lengths, mixtures, distinct)[places]

    def _against_ubm(self, audio: Stream, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The UBM's log-likelihood per frame (P,), and the supervectors' cosines (P,), or zeros if unused."""
        rows = pairs[:, 0]
        if not self.cosine_weight or self.up_to == "speaker":
            everyone = all_pairs(len(audio.lengths), 1, pairs.device)
            ubm_score = mean_log_likelihoods(audio.values, audio.lengths, self.ubm[None], everyone)[rows]
            return ubm_score, torch.zeros_like(ubm_score)
        statistics = recording_statistics(audio, self.ubm)  # one pass gives both
        used, entries = pairs[:, 1].unique(return_inverse=True)
        cosines = levels.supervectors(self.ubm, statistics) @ self.enrolled["supervector"][used].T
        return (statistics.log_likelihood / audio.lengths.clamp(min=1))[rows], cosines[rows, entries]

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        if not self.twin:
            return self._scores(batch, pairs)
        noisy = self._noisy(batch)[pairs[:, 0]]
        if not noisy.any():
            return self._scores(batch, pairs)
        if noisy.all():
            return self.twin._scores(batch, pairs)
        scores = Scores.concatenate(
            [self._scores(batch, pairs[~noisy]), self.twin._scores(batch, pairs[noisy])]
        )
        places = noisy.argsort(stable=True).argsort()  # back into the order of `pairs`
        return scores.map(lambda values: values[places])

    def _scores(self, batch: Batch, pairs: Tensor) -> Scores:
        audio, rows = self.read(batch), pairs[:, 0]
        ubm_score, cosines = self._against_ubm(audio, pairs)
        speaker_score = self._speaker_likelihoods(audio, pairs) - ubm_score
        unused = torch.full_like(speaker_score, torch.nan)
        parts = {"speaker_score": speaker_score, "table_score": unused, "sync_score": unused}
        if self.up_to == "speaker":
            return Scores.of(speaker_score, None, **parts)
        alignment, frames = self.align(batch, pairs), audio.lengths[rows].clamp(min=1)
        score = alignment.totals / frames - ubm_score + self.cosine_weight * cosines
        score = score - self.voice_discount * (speaker_score - self.voice_cap).clamp(min=0)
        parts["table_score"] = alignment.gains / frames
        if self.up_to != "synchrony":
            return Scores.of(score, None, **parts)
        sync, has_needed_video = self.synchrony.scores(
            self.speakers, self.enrolled, batch, pairs, alignment.paths
        )
        if self.video_tables == "own":
            joined = (sync + TABLE_SHARE * parts["table_score"].nan_to_num()).clamp(min=STILL)
            sync = sync.where(sync == STILL, joined)
        return Scores.of(score, has_needed_video, **parts | {"sync_score": sync})
