"""The corpora on which thresholds are found, and decisions measured. Their people train nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from backgrounds.sources import (
    RATE,
    Rows,
    by_speaker,
    first_takes,
    folder,
    grouped,
    joined,
    large,
    narrowed,
    shortened,
    small,
    split,
    with_waveform,
)
from spkrec.data.audio import read_audio
from spkrec.data.recording import Recording
from spkrec.functional.acoustics import band_limit, reverberate

ROOM = "rooms/test/Lux Hotel Bathroom.wav"
ROOM_BAND, ROOM_SNR_DB = (150.0, 6000.0), 25.0


@dataclass(frozen=True)
class Trials:
    """People who enrol, and takes that are tried against all of them."""

    enrolment: Rows
    tests: Rows

    @classmethod
    def of(cls, rows: Rows) -> "Trials":
        return cls(split(rows, "enroll"), split(rows, "test"))

    def changed(self, change: Callable[[Recording], Recording]) -> "Trials":
        return Trials(list(map(change, self.enrolment)), list(map(change, self.tests)))


Corpora = dict[str, list[Trials]]  # each corpus as it was recorded, and through other channels


def in_one_room(trials: Trials) -> Trials:
    """Everyone through the same room and band, with the same level of noise."""
    path = folder("SPKREC_LARGE") / ROOM
    response, generator = read_audio(Recording(path, ROOM), RATE), torch.Generator().manual_seed(0)

    def heard(row: Recording) -> Recording:
        speech = band_limit(reverberate(read_audio(row, RATE), response), *ROOM_BAND, RATE)
        noise = torch.randn(len(speech), generator=generator) * speech.std() * 10 ** (-ROOM_SNR_DB / 20)
        return with_waveform(row, speech + noise)

    return trials.changed(heard)


def one_prompt(rows: Rows) -> Trials:
    """Single words as free speech. Every take is the same three words, as when all read one prompt."""
    takes = []
    for own in by_speaker([row for row in rows if row.split != "background"]):
        words = grouped(own, lambda row: row.phrase)[:3]
        takes += [
            replace(joined(list(three)), split="enroll" if place < 5 else "test")
            for place, three in enumerate(zip(*words, strict=False))
        ]
    return Trials.of(takes)


def javanese() -> Rows:
    return small("javanese-video/passwords.csv")


def acted_moods() -> Trials:
    """Ten people in one room, who say the same four sentences in six moods. Every fourth take enrols."""
    takes = [replace(row, phrase=None) for row in sorted(javanese(), key=lambda row: row.name)]
    places = [(place, row) for own in by_speaker(takes) for place, row in enumerate(own)]
    return Trials(
        [row for place, row in places if not place % 4], [row for place, row in places if place % 4]
    )


def free_speech() -> Corpora:
    books, other = Trials.of(small("librispeech/tuning.csv")), Trials.of(large("test_other.csv"))
    other = Trials(shortened(other.enrolment, 5.0), shortened(first_takes(other.tests, 8), 5.0))
    actors = Trials.of(large("crema.csv"))
    return {
        "dev-clean": [books, books.changed(narrowed), in_one_room(books)],
        "test-other": [other],
        "CREMA-D": [Trials(actors.enrolment, first_takes(actors.tests, 3))],
        "Arabic": [one_prompt(small("arabic-commands/tuning.csv"))],
    }


def telephone_speech() -> Corpora:
    """The set-up's own channel narrows the band."""
    corpora = free_speech()
    books, _narrow, room = corpora["dev-clean"]
    return corpora | {"dev-clean": [books, room]}


def one_password(trials: Trials, number: int = 0) -> Trials:
    """Each speaker enrols only one of their passwords."""
    kept = [grouped(own, lambda row: row.phrase) for own in by_speaker(trials.enrolment)]
    rows = [row for place, own in enumerate(kept) for row in own[(place + number) % len(own)]]
    return replace(trials, enrolment=rows)


def repeated_commands() -> Trials:
    """The speakers of Speech Commands who say a word four times or more. Three of those takes enrol it."""
    rows = large("train_words.csv")
    repeated = [takes for takes in grouped(rows, lambda row: row.entry) if len(takes) > 3]
    enrolment = [row for takes in repeated for row in takes[:3]]
    speakers, used = {row.speaker for row in enrolment}, {row.name for row in enrolment}
    others = [row for row in rows if row.speaker in speakers and row.name not in used]
    return Trials(enrolment, first_takes(others, 1))


def passwords() -> Corpora:
    several = {"Arabic": Trials.of(small("arabic-commands/tuning.csv")), "Javanese": Trials.of(javanese())}
    corpora = {name: [trials, one_password(trials)] for name, trials in several.items()}
    return corpora | {"Speech Commands": [repeated_commands()]}
