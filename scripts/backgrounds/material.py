"""Which recordings train a background, and which make its cohort."""

import functools
from dataclasses import replace

from backgrounds.channels import elsewhere
from backgrounds.corpora import javanese, repeated_commands
from backgrounds.sources import (
    Rows,
    by_speaker,
    folder,
    joined,
    large,
    narrowed,
    shortened,
    shuffled,
    small,
    split,
)
from spkrec.data.sounds import Sounds

BOOKS, VOICES, WORDS = "librispeech", "common-voice", "commands"  # the folders of train.csv
WORDS_JOINED = 4


@functools.cache
def _one_take_each(part: str) -> Rows:
    """A take of each speaker of one part of train.csv, in a fixed random order."""
    speakers = shuffled(by_speaker([row for row in large("train.csv") if row.name.startswith(part)]))
    if part == WORDS:
        return [joined(takes[:WORDS_JOINED]) for takes in speakers if len(takes) >= WORDS_JOINED]
    return [takes[0] for takes in speakers]


def free_speech() -> Rows:
    """About an hour of 600 speakers. More speakers help, and more of each does not."""
    books, voices, commands = map(_one_take_each, (BOOKS, VOICES, WORDS))
    return shortened(books + voices[:250] + commands[:80], 12.0)


def sentences() -> Rows:
    """All of train.csv but its single words. How a voice varies shows only in several takes."""
    return [row for row in large("train.csv") if not row.name.startswith(WORDS)]


def short_takes(size: int) -> Rows:
    """One each of about so many speakers, as long as a test. The three parts are mixed throughout."""
    shares = {BOOKS: 0.45, VOICES: 0.4, WORDS: 0.15}
    rows = [row for part, share in shares.items() for row in _one_take_each(part)[: round(share * size)]]
    return shortened(shuffled(rows), 4.0)


def many_channels(size: int) -> Rows:
    """A cohort in which any test finds others on a channel like its own: narrow, elsewhere, as it was."""
    rows, tenth = short_takes(size), size // 10
    narrow = [narrowed(row, telephone=place % 2 == 0) for place, row in enumerate(rows[:tenth])]
    rooms = Sounds.read(folder("SPKREC_LARGE") / "rooms" / "train")
    moved = [elsewhere(rows[place], rooms, seed=place) for place in range(tenth, 5 * tenth)]
    return narrow + moved + rows[5 * tenth :]


def words() -> Rows:
    """A word of each speaker of Speech Commands who sets no threshold, and 3 s of many others.

    Eight English words lack most sounds, and against such a background any speaker of those would score high.
    """
    reserved = {row.speaker for row in repeated_commands().enrolment}
    speakers = by_speaker([row for row in large("train_words.csv") if row.speaker not in reserved])
    commands = [shuffled(takes, seed=place)[0] for place, takes in enumerate(speakers)]
    sentences = shortened(_one_take_each(BOOKS)[:200] + _one_take_each(VOICES)[:300], 3.0)
    return shuffled(commands)[:1000] + [replace(row, phrase="a sentence") for row in sentences]


def words_and_faces() -> Rows:
    """The filmed takes alone teach what lips do, but their five speakers are too few for voices."""
    return words() + split(small("grid-video/passwords.csv") + javanese(), "background")
