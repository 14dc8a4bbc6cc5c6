"""What a password model learns from the background, and from the takes of its entries."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings
from spkrec.errors import InputError
from spkrec.functional.mixture import Mixture, frame_log_likelihoods
from spkrec.models import password_levels as levels
from spkrec.models.base import label_speakers
from spkrec.models.mixtures import (
    label_statistics,
    store_mixture,
    train_mixtures,
)
from spkrec.models.password_levels import Level, relabelled, rows_of
from spkrec.models.stages import Driver
from spkrec.models.video_states import fit_video_states, has_motion

if TYPE_CHECKING:
    from spkrec.models.password import Password

GROUP_NUMBERS = 1 << 20  # entries are trained in groups whose states' means have about this many values
STATIC_TABLE_PASSWORDS = 500  # background passwords that are enough to count the static table on
TABLE_RELEVANCE = 10.0  # see `transition_tables`


def _filmed(model: "Password", data: Recordings) -> Recordings:
    """The takes that have video, or none if the model does not use video."""
    if model.up_to in ("speaker", "hmm"):
        return []
    return levels.only_takes(data, lambda batch: has_motion(batch, model.video_stream))


def fit_sound(model: "Password", data: Recordings, driver: Driver) -> None:
    """Train and store the UBM, then the tables that all passwords share, by aligning the background."""
    model.background.clear()
    ubm = train_mixtures(data, model.stream, model.components, model.iterations, driver)
    store_mixture(model.background, ubm)
    if model.up_to == "speaker":
        return
    shared = model.video_tables == "shared" and len(_filmed(model, data)) > 0
    if shared:
        fit_video_states(model.background, data, model.video_stream, model.video_states, driver)
    else:
        data = levels.some_labels(data, STATIC_TABLE_PASSWORDS)
    speakers, owners = _train_speakers(model, data)
    groups, stage = _train_states(model, data, speakers, owners, driver)
    conditions = [model.conditions(batch) for batch in groups]
    video_states = model.video_states if shared else 0
    tables = levels.transition_tables(model.arcs, stage.paths, conditions, video_states, TABLE_RELEVANCE)
    model.background.set(transitions=tables[0].to(model.start, copy=True))
    if shared:
        model.background.set(video_tables=tables[1:].to(model.start, copy=True))


def fit_lips(model: "Password", data: Recordings, driver: Driver) -> Level:
    """What own tables and synchrony learn from the takes that have video."""
    filmed = _filmed(model, data)
    learnt: Level = {}
    if filmed and model.video_tables == "own":
        learnt |= model.own_tables.fit(filmed, model.sync_values, model.video_states, driver)
    if filmed and model.up_to == "synchrony":
        learnt |= model.synchrony.fit_background(filmed, driver)
    return learnt


def _train_speakers(model: "Password", data: Recordings) -> tuple[Level, Tensor]:
    """The speaker level, from all of each speaker's passwords, and each label's row in it."""
    people, owners = label_speakers(data).unique(return_inverse=True)
    statistics = label_statistics(relabelled(data, owners), model.stream, model.ubm, len(people))
    return levels.adapt(model.ubm, None, statistics, model.adaptation, model.speaker_relevance), owners


def _train_states(
    model: "Password", data: Recordings, speakers: Level, owners: Tensor, driver: Driver
) -> tuple[list[Batch], levels.SegmentalTraining]:
    """Train each label's HMM. Returns the takes as `whole_entries`, and the stage with levels and paths."""
    size = max(GROUP_NUMBERS // (model.states * model.ubm.means.numel()), 1)
    groups = levels.whole_entries(data, len(owners), size)
    recipe = levels.StateRecipe(
        model.states, model.gaussians, model.adaptation, model.state_relevance, model.weight_relevance
    )

    def align(batch: Batch, states: Mixture) -> tuple[Tensor, Tensor]:
        pairs = torch.stack([torch.arange(len(batch), device=owners.device), batch.labels], 1)
        audio = model.read(batch)
        emissions = frame_log_likelihoods(audio.values, audio.lengths, states, pairs)
        return model.decode(emissions, audio.lengths, model.tables(), model.conditions(batch))

    parents = [rows_of(speakers, part) for part in owners.split(size)]
    stage = levels.SegmentalTraining(recipe, model.ubm, parents, model.stream, align, model.passes)
    driver(stage, groups)
    return groups, stage


def enrolment_rows(model: "Password", data: Recordings, driver: Driver) -> tuple[Level, Level]:
    """Train on the takes, and return the new rows for `model.speakers` and for `model.enrolled`."""
    speakers, owners = _train_speakers(model, data)
    entries = {"speaker": owners.int()}
    if model.up_to == "speaker":
        return speakers, entries
    groups, stage = _train_states(model, data, speakers, owners, driver)
    aligned = list(zip(groups, stage.paths, strict=True))
    for batch, paths in aligned:
        if not torch.isin(batch.labels, batch.labels[paths[:, 0] >= 0]).all():
            raise InputError(
                f"a password is too short for {model.states} states: one of its takes must have "
                f"{model.states // 2 + 1} frames of speech or more"
            )
    entries |= {name: torch.cat([part[name] for part in stage.levels]) for name in stage.levels[0]}
    if model.cosine_weight:
        statistics = label_statistics(data, model.stream, model.ubm, len(owners))
        entries["supervector"] = levels.supervectors(model.ubm, statistics)
    if "video_prior" in model.background:
        ratios = [model.own_tables.ratios(batch, paths, model.states) for batch, paths in aligned]
        entries["video_ratios"] = torch.cat(ratios)
    if model.up_to == "synchrony":
        maps, templates = model.synchrony.enroll(model.background, data, owners, groups, stage.paths, driver)
        speakers, entries = speakers | maps, entries | templates
    return speakers, entries
