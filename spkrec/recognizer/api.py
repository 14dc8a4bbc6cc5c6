"""Enrol, identify and verify from Python, with files or tensors."""

import copy
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from spkrec import storage
from spkrec.batch import Scores
from spkrec.component import build
from spkrec.data.audio import probe_all
from spkrec.data.corpus import is_synthetic, read_recordings
from spkrec.data.recording import Entry, Recording, clean_name
from spkrec.data.speech import why_not_speech
from spkrec.data.takes import Takes
from spkrec.errors import InputError
from spkrec.recognizer.system import System
from spkrec.setups import experiment_config, system_spec

FilePath = str | PathLike[str]
Audio = FilePath | Tensor  # a tensor is (samples,) or (channels, samples)
MODEL_FILE = "model.safetensors"  # in a run's folder


@dataclass(frozen=True)
class Match:
    """The answer for one recording. It is true only if the recording was accepted."""

    path: str
    speaker: str | None  # from `identify`, None means unknown
    phrase: str | None
    score: float | None  # None if the recording cannot be scored
    threshold: float | None
    accepted: bool
    reason: str | None = None  # why not
    parts: dict[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.accepted


class Recognizer:
    """A system that people enrol in. Build it from a shipped experiment's name, or from a `System`."""

    def __init__(self, setup: str | System = "speaker") -> None:
        self.system: System = (
            build(system_spec(experiment_config(setup))) if isinstance(setup, str) else setup
        )

    @classmethod
    def load(cls, path: FilePath) -> "Recognizer":
        return cls(System.load(Path(path)))

    @classmethod
    def from_run(cls, folder: FilePath) -> "Recognizer":
        """Nobody enrolled, but the set-up, background and threshold of a run or of another model file."""
        return cls(load_run(Path(folder)).without_speakers())

    @classmethod
    @contextmanager
    def edit(cls, path: FilePath) -> Iterator["Recognizer"]:
        """Load, change and save a model file, while other processes that would change it wait."""
        with storage.lock(Path(path)):
            recognizer = cls.load(path)
            yield recognizer
            recognizer.save(path)

    def save(self, path: FilePath, compact: bool = False) -> None:
        """`compact` leaves out the enrolment features, which only later changes need."""
        self.system.save(Path(path), takes=not compact)

    @property
    def entries(self) -> list[Entry]:
        """The (speaker, phrase) pairs that are enrolled."""
        return list(self.system.entries)

    def enroll(
        self,
        source: FilePath | Mapping[str | Entry, Audio | Sequence[Audio]],
        sample_rate: int | None = None,
        replace_existing: bool = False,
    ) -> None:
        """Add a folder of speakers, a manifest, or takes by speaker or by (speaker, phrase).

        A manifest's test rows are left out. After an error the recognizer is as it was.
        """
        system = self._draft()
        if isinstance(source, Mapping):
            rows = [row for key, takes in source.items() for row in _labelled(key, takes, sample_rate)]
        else:
            rows = read_recordings(Path(source))
            system.synthetic |= is_synthetic(Path(source))
        new, others, dev = (
            [r for r in rows if (r.split or "enroll") == s] for s in ("enroll", "background", "dev")
        )
        if not new:
            raise InputError("there is nothing to enrol")
        entries = {row.entry for row in new}
        if (repeated := entries & set(system.entries)) and not replace_existing:
            raise InputError(f"{_name(min(repeated))} is already enrolled; ask for replacement (--replace)")
        probes = probe_all(new + others + dev)
        takes = system.enrolment_features(new, probes[: len(new)])
        if system.takes is None:
            self._append(system, takes)
        else:
            wanted = others and system.pooled and system.needs("background_settings")
            background = system.features(others, training=True) if wanted else None
            system.train_on(system.takes.where(lambda take: take.entry not in entries) + takes, background)
            system.find_thresholds(background, system.features(dev) if dev else None)
        self.system = system

    @torch.no_grad()
    def _append(self, system: System, takes: Takes) -> None:
        """Add to a model whose enrolment features are gone, where that needs no retraining."""
        takes = takes.where(lambda take: take.variant in ("", "copy"))
        entries = takes.entries()
        system.keep([entry for entry in system.entries if entry not in entries])
        shared = {speaker for speaker, _ in entries} & {speaker for speaker, _ in system.entries}
        if system.needs("joint") or system.pooled or shared:
            raise InputError(_NEEDS_TAKES)
        if len({phrase is None for _, phrase in system.entries + entries}) > 1:
            raise InputError("either every enrolment take has a phrase, or none has")
        system.model.enroll(takes.batches(system.device, entries))
        system.entries += entries

    def remove(self, speaker: str, phrase: str | None = None) -> None:
        """Remove a speaker, or one of their passwords, and all that was learnt from them."""
        gone = {self.system.entries[index] for index in self._claimed(speaker, phrase)}
        system = self._draft()
        system.keep([entry for entry in system.entries if entry not in gone])
        if system.takes is None:
            if system.needs("joint") or (system.pooled and system.needs("background_holds_speakers")):
                raise InputError(_NEEDS_TAKES)
        elif system.entries:
            system.train_on(system.takes.where(lambda take: take.entry not in gone))
            system.find_thresholds()
        else:
            system = build(system.spec()) if system.pooled else system.without_speakers()
        self.system = system

    @torch.no_grad()
    def adapt_environment(self, recordings: Sequence[Audio], sample_rate: int | None = None) -> None:
        """Move the background to where `recordings` were made. Entries stay; thresholds no longer hold."""
        system = self._draft()
        takes = system.features([_recording(audio, sample_rate) for audio in recordings])
        system.model.adapt_environment(takes.batches(system.device))
        system.decision.own.clear()
        system.decision.given.clear()
        system.no_threshold = "the background has moved to a new environment"
        self.system = system

    def identify(
        self, recordings: Audio | Sequence[Audio], sample_rate: int | None = None, closed_set: bool = False
    ) -> list[Match]:
        """The best entry for each recording, or unknown if it is no better than a stranger's best.

        With `closed_set`, or without a threshold, the best entry is named whatever its score.
        """
        named_anyway = closed_set or self.system.decision.threshold() is None
        matches = self._best(recordings, sample_rate, range(len(self.system.entries)))
        named = [match.accepted or (named_anyway and match.score is not None) for match in matches]
        return [
            m if name else replace(m, speaker=None, phrase=None)
            for m, name in zip(matches, named, strict=True)
        ]

    def verify(
        self, recording: Audio, speaker: str, phrase: str | None = None, sample_rate: int | None = None
    ) -> Match:
        """Is this the speaker? Without `phrase`, any of their passwords will do."""
        return self._best(recording, sample_rate, self._claimed(speaker, phrase))[0]

    def _draft(self) -> System:
        """A copy to change. Takes never change, so they are shared."""
        return copy.deepcopy(self.system, {id(self.system.takes): self.system.takes})

    def _claimed(self, speaker: str, phrase: str | None) -> list[int]:
        speaker, phrase = clean_name(speaker), None if phrase is None else clean_name(phrase)
        found = [
            i
            for i, entry in enumerate(self.system.entries)
            if entry[0] == speaker and phrase in (None, entry[1])
        ]
        if not found:
            raise InputError(f"{_name((speaker, phrase))} is not enrolled")
        return found

    @torch.no_grad()
    def _best(
        self, audio: Audio | Sequence[Audio], sample_rate: int | None, entries: Sequence[int]
    ) -> list[Match]:
        system, rows = self.system, [_recording(item, sample_rate) for item in _listed(audio)]
        faults: dict[object, str | None] = {}

        def inspect(row: Recording, waveform: Tensor, rate: int) -> None:
            faults[id(row.source)] = why_not_speech(waveform, rate)

        matches = {}
        for batch in system.features(rows, extractor=system.extractor(inspect=inspect)).batches(
            system.device
        ):
            pairs = torch.cartesian_prod(torch.arange(len(batch)), torch.tensor(entries, dtype=torch.long))
            scores = system.model(batch, pairs.to(system.device)).map(
                lambda v: v.view(-1, len(entries)).cpu()
            )
            lengths = system.model.read(batch).lengths.tolist()
            for place, row in enumerate(batch.labels.tolist()):
                fault = faults[id(rows[row].source)] or (
                    "too little speech" if lengths[place] < system.min_frames else None
                )
                matches[row] = self._judge(
                    rows[row].name, scores.map(operator.itemgetter(place)), entries, fault
                )
        return [matches[row] for row in range(len(rows))]

    def _judge(self, name: str, scores: Scores, entries: Sequence[int], fault: str | None) -> Match:
        decision, best = self.system.decision, int(scores.value.argmax())
        scores, entry = scores.map(operator.itemgetter(best)), self.system.entries[entries[best]]
        limit = decision.threshold(len(entries))
        threshold = (
            None if limit is None else float(decision.report(torch.tensor(limit, dtype=torch.float64)))
        )
        if fault or not scores.valid:
            return Match(
                name, *entry, None, threshold, False, fault or "too short, or without the video it needs"
            )
        reasons = [f"no threshold: {self.system.no_threshold}"] if limit is None else []
        reasons += ["the score is below the threshold"] if limit is not None and scores.value <= limit else []
        reasons += [f"{gate} is too low" for gate, passed in decision.gates(scores).items() if not passed]
        parts = {part: float(value) for part, value in scores.parts.items() if math.isfinite(value)}
        accepted = bool(decision.accepts(scores, len(entries)))
        return Match(
            name,
            *entry,
            float(decision.report(scores.value)),
            threshold,
            accepted,
            next(iter(reasons), None),
            parts,
        )


_NEEDS_TAKES = (
    "this change retrains the model, and a run's or an exported file has no enrolment features; "
    "enrol everyone into a new file (--from reuses this one's set-up)"
)


def load_run(path: Path) -> System:
    return System.load(path / MODEL_FILE if path.is_dir() else path)


def _name(entry: Entry) -> str:
    return repr(entry[0]) if entry[1] is None else f"{entry[0]!r} saying {entry[1]!r}"


def _listed(audio: Audio | Sequence[Audio]) -> Sequence[Audio]:
    return [audio] if isinstance(audio, str | PathLike | Tensor) else audio


def _recording(audio: Audio, sample_rate: int | None) -> Recording:
    if not isinstance(audio, Tensor):
        return Recording(Path(audio), str(audio))
    if sample_rate is None or audio.ndim not in (1, 2) or (audio.ndim == 2 and len(audio) > 8):
        raise InputError("a tensor needs a sample_rate, and the shape (samples,) or (channels, samples)")
    waveform = audio.detach().cpu().float()
    return Recording(waveform.mean(0) if audio.ndim == 2 else waveform, "tensor", sample_rate=sample_rate)


def _labelled(key: str | Entry, takes: Audio | Sequence[Audio], sample_rate: int | None) -> list[Recording]:
    speaker, phrase = (key, None) if isinstance(key, str) else key
    speaker, phrase = clean_name(speaker), clean_name(phrase or "") or None
    if not speaker or not _listed(takes):
        raise InputError(f"{key!r} needs a name and at least one take")
    return [replace(_recording(take, sample_rate), speaker=speaker, phrase=phrase) for take in _listed(takes)]
