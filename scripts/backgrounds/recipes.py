"""Which data each shipped background is made of. A new one needs only its experiment, and a row here."""

from collections.abc import Callable
from dataclasses import dataclass

from backgrounds import corpora, material
from backgrounds.corpora import Corpora
from backgrounds.sources import Rows


@dataclass(frozen=True)
class Recipe:
    training: Callable[[], Rows]
    corpora: Callable[[], Corpora]  # that set its thresholds
    cohort: Callable[[], Rows] | None = None  # for a set-up that normalises its scores
    stream_rows: Callable[[], tuple[str, Rows]] | None = None  # a stream whose steps train on other rows
    headroom: float = 0.0  # added to its thresholds, since a new place may be worse than all these corpora


RECIPES = {
    "speaker": Recipe(
        material.free_speech,
        corpora.free_speech,
        lambda: material.many_channels(540),
        lambda: ("ivector", material.sentences()),
        headroom=0.2,
    ),
    "speaker_telephone": Recipe(
        lambda: material.short_takes(250), corpora.telephone_speech, lambda: material.many_channels(300)
    ),
    "speaker_pretrained": Recipe(lambda: material.many_channels(600), corpora.free_speech),  # only a cohort
    "password": Recipe(material.words, corpora.passwords),
    "password_compact": Recipe(material.words_and_faces, corpora.passwords),
    "password_video": Recipe(material.words_and_faces, corpora.passwords),
}
