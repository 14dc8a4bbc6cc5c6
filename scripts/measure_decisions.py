"""Does a shipped background's false-accept rate hold? Prints the tables of docs/backgrounds.md.

Each corpus is judged by thresholds that the other corpora set.
"""

import argparse
import functools
from collections.abc import Iterable
from dataclasses import replace

import torch
from backgrounds import cases, corpora, thresholds
from backgrounds.attempts import Answers, Attempts, enrolment_sessions, strangers
from backgrounds.corpora import Trials
from backgrounds.recipes import RECIPES
from backgrounds.sources import large, small, split
from torch import Tensor

from spkrec.recognizer import shipped
from spkrec.recognizer.background import Background

SIZES = (1, 3, 10, 40)


def percentage(parts: Iterable[Tensor]) -> str:
    accepted = torch.cat([*parts, torch.zeros(0, dtype=torch.bool)])
    return f"{100 * accepted.double().mean():.1f}" if len(accepted) else ""


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(words: list[str], numbers: list[str]) -> None:
    print()
    print_row(*words, *numbers)
    print_row(*["---"] * len(words), *["--:"] * len(numbers))


@functools.cache
def speech_trials() -> dict[str, Trials]:
    same, other = (small(f"librispeech/{name}_chapter.csv") for name in ("same", "cross"))
    elsewhere = [replace(row, session="another chapter") for row in split(other, "test")]
    return {
        "dev-clean": Trials(split(same, "enroll"), split(same, "test") + elsewhere),
        "test-other": Trials.of(large("test_other.csv")),
        "CREMA-D": Trials.of(large("crema.csv")),
        "Arabic": corpora.one_prompt(small("arabic-commands/passwords.csv")),
        "Javanese": corpora.acted_moods(),
    }


def measure_groups(backgrounds: dict[str, Background]) -> None:
    rates = [
        "strangers, `verify`",
        "strangers, `identify`",
        "genuine, same session",
        "genuine, other chapter",
    ]
    print_header(["corpus"], ["enrolled", *rates])
    for corpus, trials in speech_trials().items():
        attempts, sessions = Attempts(backgrounds[corpus], trials), enrolment_sessions(trials)

        def genuine(group: Answers, same: bool, sessions: set = sessions) -> Tensor:
            return group.claims(
                lambda row, entry: row.entry == entry and ((row.speaker, row.session) in sessions) == same
            )

        for size in SIZES:
            if groups := list(attempts.groups(size)):
                print_row(
                    corpus,
                    size,
                    percentage(map(strangers, groups)),
                    percentage(group.named[group.outsiders] for group in groups),
                    percentage(genuine(group, same=True) for group in groups),
                    percentage(genuine(group, same=False) for group in groups),
                )


def measure_cases(backgrounds: dict[str, Background]) -> None:
    print_header(["situation"], ["accepted"])
    for situation, accepted in cases.measure(backgrounds, speech_trials()):
        print_row(situation, percentage(accepted))


def of_kind(group: Answers, kind: tuple[bool, bool]) -> Tensor:
    """The claims whose speaker and phrase are the entry's, or are not, as `kind` says."""
    return group.claims(lambda row, entry: (row.speaker == entry[0], row.phrase == entry[1]) == kind)


def measure_passwords(backgrounds: dict[str, Background]) -> None:
    """One person, with one password of three takes."""
    print_header(["corpus"], ["genuine", "impostor, right words", "the speaker, wrong words"])
    lists = {
        "Arabic": Trials.of(small("arabic-commands/passwords.csv")),
        "Javanese": Trials.of(small("javanese-video/passwords.csv")),
    }
    for corpus, trials in lists.items():
        phrases = len({row.phrase for row in trials.enrolment})
        singles = (corpora.one_password(trials, number) for number in range(phrases))
        people = [one for single in singles for one in Attempts(backgrounds[corpus], single).groups(1)]
        kinds = (True, True), (False, True), (True, False)
        print_row(corpus, *(percentage(of_kind(one, kind) for one in people) for kind in kinds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", nargs="?", default="speaker", choices=RECIPES)
    options = parser.parse_args()
    background = shipped.load(options.experiment)
    backgrounds = {corpus: thresholds.from_corpora(background, corpus.__ne__) for corpus in speech_trials()}
    if RECIPES[options.experiment].corpora is corpora.passwords:
        measure_passwords(backgrounds)
    else:
        measure_groups(backgrounds)
        measure_cases(backgrounds)


if __name__ == "__main__":
    main()
