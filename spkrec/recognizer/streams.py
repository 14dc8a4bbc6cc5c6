"""From recordings to the streams that a system's model reads."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch

from spkrec.batch import Columns, Stream
from spkrec.data.audio import probe_all, read_audio
from spkrec.data.extraction import CPU, Extractor, Listener
from spkrec.data.recording import Probe, Recording
from spkrec.data.store import Store
from spkrec.data.takes import Shard, Takes
from spkrec.errors import InputError, refuse_all
from spkrec.features import FrontEnd
from spkrec.kernels import full_precision
from spkrec.recognizer.system import System
from spkrec.steps import Step

POOLED_AT_ONCE = 500  # speakers; their statistics are large


def extract(
    system: System,
    recordings: Sequence[Recording],
    probes: Sequence[Probe] | None = None,
    store: Store | None = None,
    listener: Listener | None = None,
    copied: Sequence[int] = (),
) -> Takes:
    """The front ends' streams of the recordings, followed by the system's copies of the `copied` rows."""
    probes, band = list(probes or probe_all(recordings)), system.channel.without_noise()
    rows = [row if row.channel is not None else replace(row, channel=band) for row in recordings]
    copies = system.augment.copies([rows[row] for row in copied], band)
    probes += [probes[copied[place]] for place, _ in copies]
    rows += [copy for _, copy in copies]
    if system.watches and any(row.channel.speed != 1 for row in rows):
        raise InputError("another speed would put the sound out of step with the video; leave speeds at 1")
    front_ends = dict(system.front_ends.items())
    extractor = Extractor(front_ends, system.device, store or Store(), listener, system.remove_offset)
    with full_precision(system.device):
        return extractor(rows, probes, len(copies))


def edited_video(
    system: System, recordings: Sequence[Recording], kinds: Sequence[str] | None = None
) -> list[Recording]:
    """Takes with the wrong video, of these kinds or of all; none for a system that does not look."""
    if not system.watches:
        return []
    from spkrec.data.variants import KINDS, video_variants  # PyAV is slow to import

    return video_variants(list(recordings), [kind for kind in kinds or KINDS if kind in KINDS])


def gate_setters(system: System, recordings: Sequence[Recording], store: Store | None = None) -> Takes:
    """For the gates that edited video sets, the first kind of edit that can be made of these takes."""
    found: dict[str, list[Recording]] = {}
    for gate in system.decision.gates if system.decision.false_accept else ():
        for kind in gate.against:
            if edited := found.get(kind) or edited_video(system, recordings, [kind]):
                found[kind] = edited
                break
    rows = [row for edited in found.values() for row in edited]
    return extract(system, rows, store=store) if rows else Takes()


def apply_step(step: Step, takes: Takes, device: torch.device, store: Store) -> Takes:
    """The takes with the step's output, which is made when it is first read."""
    recipe = step.fingerprint() if store.cache else None
    derived = takes.derive(
        step.written, step.stream, functools.partial(_transform, step, device), recipe, store
    )
    columns = step.columns(takes.columns.get(step.stream, Columns()))
    return replace(derived, columns={**takes.columns, step.written: columns})


def apply_steps(system: System, takes: Takes, store: Store | None = None, pooling: bool = False) -> Takes:
    """The streams that the model reads. With `pooling`, for enrolment, a step may pool an entry's takes."""
    pooling = pooling and len(takes.entries()) < len(takes.rows)
    for step in system.steps.values():
        if pooling and step.overrides(Step.pool):
            takes = _pool(step, takes, system.device)
        else:
            takes = apply_step(step, takes, system.device, store or Store())
    return takes.only(system.visible_streams(system.model.parts()))


@torch.no_grad()
def _transform(step: Step, device: torch.device, stream: Stream) -> Stream:
    with full_precision(device):
        return step.transform(stream.to(device)).to(CPU)


@torch.no_grad()
def _pool(step: Step, takes: Takes, device: torch.device) -> Takes:
    """Every take gets the vector of its entry, so that whatever follows needs no other form of data."""
    groups = takes.only([step.stream]).by_speakers(POOLED_AT_ONCE)
    vectors = torch.cat([step.pool(group.batches(device, group.entries())).cpu() for group in groups])
    places = {entry: place for place, entry in enumerate(takes.entries())}
    labels = torch.tensor([places[take.entry] for take in takes.rows])

    def with_vectors(shard: Shard) -> Shard:
        sources = {name: functools.partial(shard.stream, name) for name in shard.sources}
        return Shard(
            shard.rows,
            {**sources, step.written: shard.stream(step.stream).as_vectors(vectors[labels[shard.rows]])},
        )

    return Takes(
        takes.rows, [with_vectors(shard) for shard in takes.shards], takes.columns | {step.written: Columns()}
    )


@contextmanager
def listing_faults(system: System, recordings: Sequence[Recording]) -> Iterator[None]:
    """Reading stops at the first step that finds a fault. This adds what later steps would have found."""
    try:
        yield
    except InputError as error:
        problems = list(error.problems)
        rates = [end.sample_rate for end in system.front_ends.values() if isinstance(end, FrontEnd)]
        for recording in recordings if rates else ():
            try:
                read_audio(recording, max(rates))
            except InputError as fault:
                problems.append(str(fault))
        refuse_all(problems, "recordings")
