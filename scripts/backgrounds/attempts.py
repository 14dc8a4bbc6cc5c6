"""What the product decides when groups of a corpus enrol, and everyone tries to get in."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from backgrounds.corpora import Trials
from backgrounds.sources import shuffled
from backgrounds.thresholds import enrolled
from spkrec.data.recording import Entry, Recording
from spkrec.recognizer.background import Background
from spkrec.recognizer.decisions import accepted, score_matrix
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.held_out import with_thresholds
from spkrec.recognizer.streams import extract


@dataclass(frozen=True)
class Answers:
    tests: list[Recording]
    entries: list[Entry]
    verified: Tensor  # (tests, entries)
    named: Tensor  # (tests,): whether `identify` names anyone

    def claims(self, wanted: Callable[[Recording, Entry], bool]) -> Tensor:
        """Whether `verify` accepts, for each wanted pair."""
        return self.verified[
            torch.tensor([[wanted(row, entry) for entry in self.entries] for row in self.tests])
        ]

    @property
    def outsiders(self) -> Tensor:
        """(tests,): those of people who are not enrolled."""
        members = {speaker for speaker, _ in self.entries}
        return torch.tensor([row.speaker not in members for row in self.tests])


def strangers(group: Answers) -> Tensor:
    """Whether `verify` accepts each claim of someone who is not enrolled."""
    return group.verified[group.outsiders].flatten()


def enrolment_sessions(trials: Trials) -> set[tuple[str, str | None]]:
    return {(row.speaker, row.session) for row in trials.enrolment}


class Attempts:
    """An entry scores the same in any company, so everyone is enrolled and scored once."""

    def __init__(self, background: Background, trials: Trials) -> None:
        self.tests, self.everyone = trials.tests, enrolled(background, trials.enrolment)
        self.takes = extract(background.system, trials.tests)
        self.scores = score_matrix(self.everyone, self.takes)
        self.lengths = self.takes.lengths(background.system.speech_stream)

    def on(self, members: Collection[str]) -> Answers:
        """With only these speakers enrolled, and the thresholds that `enroll` would give them."""
        others = [entry for entry in self.everyone.entries if entry[0] not in members]
        gallery = with_thresholds(self.everyone.remove(others, Fitter()), Fitter())
        columns, size = (
            [self.everyone.entries.index(entry) for entry in gallery.entries],
            len(gallery.entries),
        )
        scores = self.scores.map(lambda values: values[:, columns])
        pairs = torch.cartesian_prod(torch.arange(len(self.tests)), torch.arange(size))
        answers = accepted(gallery, self.takes, pairs, scores.map(torch.flatten), [1, size]).view(2, -1, size)
        verified, among_all = answers & (self.lengths >= gallery.min_frames)[:, None]
        best = scores.value.argmax(1, keepdim=True)
        return Answers(self.tests, gallery.entries, verified, among_all.gather(1, best)[:, 0])

    def groups(self, size: int) -> Iterator[Answers]:
        """As many groups of this size as share nobody."""
        people = shuffled(sorted(self.everyone.speakers), seed=size)
        for first in range(0, len(people) - size + 1, size):
            yield self.on(people[first : first + size])
