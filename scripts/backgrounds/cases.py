"""Ordinary situations in which a threshold from one corpus lets many strangers in."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from backgrounds.attempts import Attempts, strangers
from backgrounds.corpora import Trials, in_one_room
from backgrounds.sources import RATE, Rows, by_speaker, joined, narrowed, shortened
from spkrec.data.audio import read_audio
from spkrec.features import MFCC
from spkrec.recognizer.background import Background

TEAM = 10
HIGH_VOICE_HZ = 165.0  # the corpus lists no sexes here, so pitch stands for them

Case = tuple[str, list[Tensor]]  # a situation, and whether each attempt in it is accepted


def _strangers_alone(background: Background, trials: Trials) -> list[Tensor]:
    """Against each person enrolled alone. A group can only tighten their threshold."""
    return list(map(strangers, Attempts(background, trials).groups(1)))


def _has_high_voice(takes: Rows) -> bool:
    frames, _ = MFCC(order=1, pitch=True)(read_audio(joined(takes), RATE)[None])
    octaves, voicing = frames[0, :, 1:].unbind(1)
    return 100 * 2 ** float(octaves[voicing > voicing.median()].median()) > HIGH_VOICE_HZ


def _only_high_voice(background: Background, trials: Trials) -> Iterator[Case]:
    high = {takes[0].speaker for takes in by_speaker(trials.enrolment) if _has_high_voice(takes)}
    low = sorted({row.speaker for row in trials.enrolment} - high)[: TEAM - 1]
    attempts = Attempts(background, replace(trials, tests=[r for r in trials.tests if r.speaker in high]))
    teams = {one: attempts.on([one, *low]) for one in sorted(high)}
    as_that_one = [
        team.claims(lambda row, entry, one=one: row.speaker != one and entry[0] == one)
        for one, team in teams.items()
    ]
    yield (
        "The only high voice in a team of ten; strangers with high voices claim to be that person",
        as_that_one,
    )
    yield "The same strangers, as any of the team", list(map(strangers, teams.values()))


def _among_others(background: Background, trials: Trials) -> list[Tensor]:
    """Three 3 s takes of the claimed speaker, from the enrolment's session, among eight of three others."""
    people, mixed = by_speaker([row for row in trials.tests if row.session is None]), []
    for place, own in enumerate(people):
        first, second, third = (people[(place + step) % len(people)] for step in (1, 2, 3))
        mixed.append(replace(joined(first[:3] + own[:3] + second[:3] + third[:2]), speaker=own[0].speaker))
    alone = Attempts(background, replace(trials, tests=mixed)).groups(1)
    return [one.claims(lambda row, entry: row.entry == entry) for one in alone]


def _longer(trials: Trials, seconds: float) -> Trials:
    """All of a speaker's tests as one, up to so long."""
    return replace(trials, tests=shortened(list(map(joined, by_speaker(trials.tests))), seconds))


def measure(backgrounds: dict[str, Background], trials: dict[str, Trials]) -> Iterator[Case]:
    """Both are by corpus."""
    background, books = backgrounds["dev-clean"], trials["dev-clean"]
    yield (
        "Enrolment and strangers have been through 8 kHz",
        _strangers_alone(background, books.changed(narrowed)),
    )
    yield (
        "Enrolment and strangers share a room and its noise",
        _strangers_alone(background, in_one_room(books)),
    )
    yield from _only_high_voice(background, books)
    for corpus, seconds in ("test-other", 45.0), ("CREMA-D", 4.0), ("CREMA-D", 12.0):
        accepted = _strangers_alone(backgrounds[corpus], _longer(trials[corpus], seconds))
        yield f"Strangers speak for up to {seconds:g} s, on {corpus}", accepted
    yield "The claimed speaker has 9 of 33 s, among three others", _among_others(background, books)
