"""Larcher's password system: a UBM, a speaker level, and a semi-continuous HMM for each password."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores, Stream
from spkrec.component import AfterTraining, Buffers, Count, Fraction, NonNegative, Positive
from spkrec.errors import InputError
from spkrec.functional.adaptation import map_adapt
from spkrec.functional.decoding import left_to_right, viterbi
from spkrec.functional.mixture import Mixture, frame_log_likelihoods, mean_log_likelihoods
from spkrec.functional.padding import all_pairs, chunks
from spkrec.models import password_levels as levels
from spkrec.models.base import Example, Gate, Model, label_speakers
from spkrec.models.mixtures import (
    label_statistics,
    load_mixture,
    pooled_statistics,
    store_mixture,
    train_mixtures,
)
from spkrec.models.password_levels import Adaptation, Level, mixtures_of, relabelled, rows_of
from spkrec.models.stages import Driver, plain_loop
from spkrec.models.synchrony import Synchrony
from spkrec.models.video_states import fit_video_states, frame_states, has_motion

GROUP_NUMBERS = 1 << 20  # how many means are trained at once
TABLE_RELEVANCE = 10.0
ENVIRONMENT_RELEVANCE = 16.0


class Password(Model):
    """Scores who speaks and which password they say, in the report's two stages.

    The defaults are the report's system. `speaker_score` is the speaker level's log-likelihood ratio per
    frame against the UBM, and the score is that of the best path through the password's HMM. `sync_score`
    tells how well the lips follow the sound; it is NaN for an entry enrolled without synchrony or video.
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
    sync_values: Count = 33  # how many leading values of an audio frame predict the lips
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
        self.arcs: Tensor
        self.start: Tensor
        self.end: Tensor
        for name, tensor in zip(("arcs", "start", "end"), left_to_right(self.states, 2), strict=True):
            self.register_buffer(name, tensor, persistent=False)

    @property
    def ubm(self) -> Mixture:
        return load_mixture(self.background)

    @property
    def lips(self) -> Synchrony:
        return Synchrony(self.stream, self.video_stream, self.sync_values, self.states, self.min_motion)

    def gates(self) -> list[Gate]:
        return [
            Gate("speaker_score", ("impostor",), self.speaker_gate, "the voice is too unlike the speaker's"),
            Gate("sync_score", ("dubbed", "shifted"), self.sync_gate, "the lips do not follow the sound"),
        ]

    def pictures(self, examples: Mapping[str, Example], entry: int) -> dict[str, Any]:
        from spkrec.models.password_pictures import password_figures  # matplotlib is slow to import

        return {} if self.up_to == "speaker" else password_figures(self, examples["genuine"], entry)

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """The off-line half: the UBM, then tables and synchrony from the background's own alignments."""
        self.background.clear()
        ubm = train_mixtures(data, self.stream, self.components, self.iterations, driver)
        store_mixture(self.background, ubm)
        if self.up_to == "speaker":
            return
        filmed = self.up_to != "hmm" and any(has_motion(batch, self.video_stream).any() for batch in data)
        if filmed:
            fit_video_states(self.background, data, self.video_stream, self.video_states, driver)
        groups, stage = self._train_states(data, *self._train_speakers(data), driver)
        conditions = [self.conditions(batch) for batch in groups]
        tables = levels.transition_tables(
            self.arcs, stage.paths, conditions, self.video_states * filmed, TABLE_RELEVANCE
        ).to(self.start)
        self.background.set(transitions=tables[0].clone())
        if len(tables) > 1:
            self.background.set(video_tables=tables[1:].clone())
        if filmed and self.up_to == "synchrony":
            self.background.set(**self.lips.fit_background(data, driver))

    def adapt_environment(self, data: Recordings) -> None:
        statistics = pooled_statistics(data, self.stream, self.ubm)
        store_mixture(self.background, map_adapt(self.ubm, statistics, ENVIRONMENT_RELEVANCE))

    def _train_speakers(self, data: Recordings) -> tuple[Level, Tensor]:
        """The speaker level, from all of each speaker's passwords, and each label's row in it."""
        people, owners = label_speakers(data).unique(return_inverse=True)
        statistics = label_statistics(relabelled(data, owners), self.stream, self.ubm, len(people))
        return levels.adapt(self.ubm, None, statistics, self.adaptation, self.speaker_relevance), owners

    def _train_states(
        self, data: Recordings, speakers: Level, owners: Tensor, driver: Driver
    ) -> tuple[list[Batch], levels.SegmentalTraining]:
        size = max(GROUP_NUMBERS // (self.states * self.ubm.means.numel()), 1)
        groups = levels.whole_entries(data, len(owners), size)
        recipe = levels.StateRecipe(
            self.states, self.gaussians, self.adaptation, self.state_relevance, self.weight_relevance
        )

        def align(batch: Batch, states: Mixture) -> tuple[Tensor, Tensor]:
            pairs = torch.stack([torch.arange(len(batch), device=owners.device), batch.labels], 1)
            return self._decode(self.read(batch), self.conditions(batch), states, pairs)

        parents = [rows_of(speakers, part) for part in owners.split(size)]
        stage = levels.SegmentalTraining(recipe, self.ubm, parents, self.stream, align, self.passes)
        driver(stage, groups)
        return groups, stage

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """Append an entry per label. A speaker's passwords share a speaker level only within one call."""
        speakers, owners = self._train_speakers(data)
        known = int(self.enrolled["speaker"].max()) + 1 if self.size else 0
        entries = {"speaker": (owners + known).int()}
        if self.up_to != "speaker":
            groups, stage = self._train_states(data, speakers, owners, driver)
            for batch, paths in zip(groups, stage.paths, strict=True):
                if not torch.isin(batch.labels, batch.labels[paths[:, 0] >= 0]).all():
                    raise InputError(
                        f"a password is too short for {self.states} states: one of its takes must have "
                        f"{self.states // 2 + 1} frames of speech or more"
                    )
            entries |= {name: torch.cat([part[name] for part in stage.levels]) for name in stage.levels[0]}
            if self.up_to == "synchrony":
                maps, templates = self.lips.enroll(self.background, data, owners, groups, stage.paths, driver)
                speakers, entries = speakers | maps, entries | templates
        self.speakers.append(**speakers)
        self.enrolled.append(**entries)

    def keep(self, entries: Tensor) -> None:
        super().keep(entries)
        if "speaker" in self.enrolled:
            remaining, owners = self.enrolled["speaker"].unique(return_inverse=True)
            self.speakers.keep(remaining.long())
            self.enrolled.set(speaker=owners.int())

    def tables(self) -> Tensor:
        """Log transitions (V, S, S): the static table, then one for each video state."""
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
        if "video_state_scale" not in self.background or not has_motion(batch, self.video_stream).any():
            return torch.zeros_like(times, dtype=torch.long)
        return frame_states(self.background, batch.streams[self.video_stream], times)

    def _decode(
        self, audio: Stream, conditions: Tensor, states: Mixture, pairs: Tensor
    ) -> tuple[Tensor, Tensor]:
        emissions = frame_log_likelihoods(audio.values, audio.lengths, states, pairs)
        tables, rows = self.tables(), pairs[:, 0]
        chosen = conditions[rows] if len(tables) > 1 else None
        tables = (self.transition_weight * tables).where(self.arcs, -torch.inf)
        return viterbi(emissions, tables, audio.lengths[rows], chosen, self.start, self.end)

    def align(self, batch: Batch, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The best path's log-likelihood (P,) and states (P, T), for pairs (P, 2) of (recording, entry)."""
        audio, conditions = self.read(batch), self.conditions(batch)
        totals = audio.values.new_empty(len(pairs), dtype=torch.float64)
        paths = pairs.new_empty(len(pairs), audio.values.shape[1])
        if not len(pairs):
            return totals, paths
        order = pairs[:, 1].argsort(stable=True)  # so that a chunk rebuilds the states of few entries
        for part in chunks(len(pairs), audio.values.shape[1] * self.states, audio.values, scale=4):
            rows, entries = pairs[order[part]].unbind(1)
            used, entries = entries.unique_consecutive(return_inverse=True)
            states = mixtures_of(self.ubm, rows_of(self.enrolled.tensors(), used))
            listed = torch.stack([rows, entries], 1)
            total, paths[order[part]] = self._decode(audio, conditions, states, listed)
            totals[order[part]] = total.double()
        return totals, paths

    def _speaker_likelihoods(self, audio: Stream, pairs: Tensor) -> Tensor:
        """(P,) per frame. A speaker is scored once, however many passwords they have."""
        speakers, owners = self.enrolled["speaker"][pairs[:, 1]].unique(return_inverse=True)
        count = max(len(speakers), 1)
        keys, places = (pairs[:, 0] * count + owners).unique(return_inverse=True)
        mixtures = mixtures_of(self.ubm, rows_of(self.speakers.tensors(), speakers))
        distinct = torch.stack([keys // count, keys % count], 1)
        return mean_log_likelihoods(audio.values, audio.lengths, mixtures, distinct)[places]

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        audio, rows = self.read(batch), pairs[:, 0]
        everyone = all_pairs(len(batch), 1, pairs.device)
        world = mean_log_likelihoods(audio.values, audio.lengths, self.ubm[None], everyone)[rows]
        speaker_score = self._speaker_likelihoods(audio, pairs) - world
        sync_score = torch.full_like(speaker_score, torch.nan)
        if self.up_to == "speaker":
            return Scores.of(speaker_score, speaker_score=speaker_score, sync_score=sync_score)
        totals, paths = self.align(batch, pairs)
        score = totals / audio.lengths[rows].clamp(min=1) - world
        score = score - self.voice_discount * (speaker_score - self.voice_cap).clamp(min=0)
        valid = None
        if self.up_to == "synchrony":
            sync_score, valid = self.lips.scores(self.speakers, self.enrolled, batch, pairs, paths)
        return Scores.of(score, valid, speaker_score=speaker_score, sync_score=sync_score)
