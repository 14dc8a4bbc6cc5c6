"""Derived takes whose picture does not belong to their sound: dubbed, frozen and shifted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch

from spkrec.data.audio import probe_all, read_audio
from spkrec.data.recording import Recording
from spkrec.data.splits import shuffle_key
from spkrec.data.video import Video, has_video, read_video
from spkrec.errors import InputError
from spkrec.files import digest
from spkrec.functional.framing import speech_mask

KINDS = ("dubbed", "frozen", "shifted")
SHIFT_SECONDS = 0.2
SPEECH_RATE, SPEECH_HOP, SPEECH_DB = 8000, 80, 25.0  # how the ends of the speech are found


def _video(recording: Recording) -> Video:
    if (video := read_video(recording)) is None:
        raise InputError(f"{recording.describe()}: it has no video to edit")
    return video


def _speech_span(recording: Recording) -> tuple[float, float]:
    """When the speech starts and ends, in seconds."""
    energies = read_audio(recording, SPEECH_RATE).unfold(0, SPEECH_HOP, SPEECH_HOP).var(1)
    frames = speech_mask(energies[None], torch.tensor([len(energies)]), SPEECH_DB)[0].nonzero()
    return int(frames[0]) * SPEECH_HOP / SPEECH_RATE, (int(frames[-1]) + 1) * SPEECH_HOP / SPEECH_RATE


@dataclass(frozen=True)
class Dubbed:
    """The video of another take, stretched so that its speech starts and ends with this one's."""

    kind: ClassVar[str] = "dubbed"
    donor: Recording
    donor_digest: str

    def key(self) -> str:
        return digest(self.kind, self.donor_digest)

    def apply(self, recording: Recording) -> Video:
        images, times = _video(self.donor)
        (start, end), (first, last) = _speech_span(recording), _speech_span(self.donor)
        return Video(images, start + (times - first) * (end - start) / (last - first))


@dataclass(frozen=True)
class Frozen:
    """The middle image throughout, as if a photograph faced the camera."""

    kind: ClassVar[str] = "frozen"

    def key(self) -> str:
        return digest(self.kind)

    def apply(self, recording: Recording) -> Video:
        images, times = _video(recording)
        return Video(images[len(images) // 2].expand_as(images).contiguous(), times)


@dataclass(frozen=True)
class Shifted:
    """The picture `seconds` later than the sound."""

    kind: ClassVar[str] = "shifted"
    seconds: float

    def key(self) -> str:
        return digest(self.kind, self.seconds)

    def apply(self, recording: Recording) -> Video:
        images, times = _video(recording)
        return Video(images, times + self.seconds)


def _dubbings(recordings: list[Recording]) -> list[Dubbed | None]:
    """For each take, the same speaker's video of another phrase or, without phrases, of another take."""
    digests = [digest(probe.digest, probe.video) for probe in probe_all(recordings)]
    takes = defaultdict(list)
    # Drawn by name: the bytes of an encoded file change with the version of FFmpeg.
    for recording, content in sorted(zip(recordings, digests, strict=True), key=lambda pair: _draw(pair[0])):
        takes[recording.identity].append(Dubbed(recording, content))

    def choose(recording: Recording, content: str) -> Dubbed | None:
        others = [
            take
            for take in takes[recording.identity]
            if take.donor_digest != content
            and (recording.phrase is None or take.donor.phrase != recording.phrase)
        ]
        return others[_draw(recording) % len(others)] if others else None

    return [choose(*pair) for pair in zip(recordings, digests, strict=True)]


def _draw(recording: Recording) -> int:
    """A random number that depends only on the recording's name, span and side."""
    return int(shuffle_key(recording, seed=0), 16)


def video_variants(recordings: list[Recording], kinds: Sequence[str] = KINDS) -> list[Recording]:
    """Derived rows of each kind for the recordings that have video, named like `take.mp4#frozen`.

    A take whose speaker says nothing else among `recordings` has no dubbed row.
    """
    if unknown := set(kinds) - set(KINDS):
        raise InputError(f"there is no video variant {min(unknown)!r}; choose from {', '.join(KINDS)}")
    filmed = [recording for recording in recordings if kinds and has_video(recording)]
    edits: list[tuple[Recording, str, Dubbed | Frozen | Shifted | None]] = []
    if "dubbed" in kinds:
        edits += [(take, "dubbed", edit) for take, edit in zip(filmed, _dubbings(filmed), strict=True)]
    if "frozen" in kinds:
        edits += [(take, "frozen", Frozen()) for take in filmed]
    if "shifted" in kinds:
        shifts = SHIFT_SECONDS, -SHIFT_SECONDS
        edits += [(take, f"shifted{1000 * s:+.0f}ms", Shifted(s)) for take in filmed for s in shifts]
    return [replace(take, name=f"{take.name}#{label}", edit=edit) for take, label, edit in edits if edit]
