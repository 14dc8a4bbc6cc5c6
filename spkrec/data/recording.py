"""Recordings and corpora: where the audio is and what is known about it, apart from the signals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from spkrec.files import digest
from spkrec.lists.names import clean_name as clean_name
from spkrec.lists.values import side_name

SPLITS = ("background", "enroll", "dev", "test")
LOOSE_OVERRUN = 0.5  # seconds, as Kaldi allows its segments

Entry = tuple[str, str | None]  # what is enrolled: a speaker, and a phrase where the corpus has phrases
Trial = tuple[Entry, int, bool]  # the claim, an index into the test split, and whether the claim is true


@dataclass(frozen=True)
class Recording:
    """One row of a corpus: a file or a waveform, or a span or side of one, with its labels.

    A *derived* row is a copy of another that goes through a `channel` or has its video changed by an `edit`.
    """

    source: Path | Tensor  # a file, or a mono float32 waveform (N,)
    name: str  # as the manifest spells it, or relative to the folder
    speaker: str = ""
    phrase: str | None = None
    split: str | None = None
    session: str | None = None
    video: Path | None = None  # a separate video file; None means the source's own video, if any
    start: float | None = None  # seconds from the first sample of the audio
    end: float | None = None
    sample_rate: int | None = None  # of a tensor; files state their own
    origin: str = ""  # such as "list.csv row 12", for messages
    channel: Any = None  # a derived row's Channel
    seed: int = 0  # for that channel's noise and room
    edit: Any = None  # a derived row's video edit
    person: str | None = None  # who speaks, where `speaker` holds the name of a trial list's enrolment
    side: int | None = None  # the audio channel to hear, from 0; None mixes them all
    overrun: float = 0.011  # seconds by which `end` may pass the file's; lists round times to 10 ms
    unique_name: bool = field(default=False, compare=False)  # no other row of its list has this name
    extra: Mapping[str, str] = field(default_factory=dict, compare=False)  # a manifest's other columns

    @property
    def key(self) -> str:
        """The name, with the span and side where rows may share it: `call.sph@1.5-4:B`."""
        if self.unique_name:
            return self.name
        text = self.name
        if self.start is not None or self.end is not None:
            text += f"@{self.start or 0:.10g}-" + ("" if self.end is None else f"{self.end:.10g}")
        return text if self.side is None else f"{text}:{side_name(self.side)}"

    @property
    def entry(self) -> Entry:
        return self.speaker, self.phrase

    @property
    def identity(self) -> str:
        """Who speaks: the same for a person in every split, whatever name they are enrolled under."""
        return self.speaker if self.person is None else self.person

    def describe(self) -> str:
        """The name, span and manifest row, on one line."""
        text = self.name if self.name.isprintable() else repr(self.name)
        if self.side is not None:
            text += f" side {side_name(self.side)}"
        if self.start is not None or self.end is not None:
            text += f" [{self.start or 0:g} s to {'the end' if self.end is None else f'{self.end:g} s'}]"
        return f"{text} ({self.origin})" if self.origin else text


class Probe(NamedTuple):
    """What is known of a recording before it is decoded."""

    digest: str  # of the audio content, side and span; a separate video file is not covered
    seconds: float
    whole: str = ""  # the digest of the whole file, which its segments and copies share
    video: str = ""  # the digest of a separate video file


@dataclass
class Corpus:
    """Recordings that are split and probed, with the trials to score."""

    recordings: list[Recording]  # each with a split
    synthetic: bool = False
    trials: list[Trial] | None = None  # None means every test against everything enrolled
    probes: list[Probe] = field(default_factory=list)  # one for each recording
    notes: list[str] = field(default_factory=list)  # remarks on how it was read and split, to print
    drawn: bool = False  # the seed decides which recordings enrol and which are tests

    def split(self, name: str) -> list[Recording]:
        return [recording for recording in self.recordings if recording.split == name]

    def fingerprint(self) -> str:
        """A digest of the content, labels, splits and trials. Row order and location do not count."""
        pairs = list(zip(self.recordings, self.probes, strict=True))
        rows = [digest(p.digest, p.video, r.entry, r.person, r.split, r.session) for r, p in pairs]
        tests = [row for row, (r, _) in zip(rows, pairs, strict=True) if r.split == "test"]
        trials = sorted(f"{entry!r}{tests[i]}{target}" for entry, i, target in self.trials or ())
        return digest(sorted(rows), trials, self.synthetic)
