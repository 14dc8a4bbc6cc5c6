"""Does the stated false-accept rate hold on strangers? Prints the table of docs/enrolment.md.

python scripts/measure_decisions.py $SPKREC_CORPORA/librispeech/{tuning,same_chapter}.csv
"""

import argparse
import copy
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from spkrec import Recognizer
from spkrec.batch import Scores
from spkrec.data.corpus import read_recordings
from spkrec.data.takes import Take, Takes
from spkrec.recognizer import System
from spkrec.scoring.decision import MIN_IMPOSTORS

SHORT_SECONDS = 1.5
RUN_SPEAKERS = 40  # of the background split, whom the run behind --from enrols


def of(takes: Takes, people: set[str], inside: bool = True) -> Takes:
    return takes.where(lambda take: (take.person in people) == inside)


def groups(people: set[str], size: int, draws: int) -> Iterator[set[str]]:
    """Groups that share nobody, until the people run out and are shuffled again."""
    rng, waiting = random.Random(size), []
    for _ in range(max(draws, len(people) // size)):
        if len(waiting) < size:
            waiting = rng.sample(sorted(people), len(people))
        yield {waiting.pop() for _ in range(size)}


def trained(system: System, takes: Takes, background: Takes | None = None) -> System:
    system = copy.deepcopy(system)
    system.train_on(takes, background)
    system.find_thresholds(background)
    return system


@torch.no_grad()
def scored(system: System, takes: Takes) -> tuple[list[Take], torch.Tensor]:
    """The takes that hold enough speech, and their scores (takes, entries)."""
    rows, values = [], []
    for batch in takes.batches(system.device):
        long = system.model.read(batch).lengths >= system.min_frames
        rows += [takes.rows[row] for row in batch.labels[long].tolist()]
        values.append(system.model(batch).value[long])
    return rows, torch.cat(values)


def decisions(system: System, rows: list[Take], values: torch.Tensor, genuine: bool) -> list[torch.Tensor]:
    """Whether `verify` accepts and `identify` names: the enrolled as themselves, or strangers as anyone."""
    own = torch.tensor([[row.entry == entry for entry in system.entries] for row in rows])
    chosen = own.any(1) == genuine
    claims, scores = own[chosen] == genuine, Scores.of(values[chosen])
    best = scores.value == scores.value.amax(1, keepdim=True)
    named = system.decision.accepts(scores, len(system.entries)) & best & claims
    return [system.decision.accepts(scores)[claims], named.any(1)]


def percentages(groups: list[list[torch.Tensor]]) -> str:
    """Over all groups: verified / named."""
    return " / ".join(f"{100 * torch.cat(part).double().mean():.1f}" for part in zip(*groups, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("same_session", type=Path, help="its tests share a session with the enrolment")
    parser.add_argument("--experiment", default="speaker")
    parser.add_argument("--starts", nargs="+", default=["pooled", "background", "from"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[2, 5, 10, 20])
    parser.add_argument("--draws", type=int, default=4, help="groups of each size, at least")
    options = parser.parse_args()
    blank, rows = Recognizer(options.experiment).system, read_recordings(options.manifest)
    split = {name: [row for row in rows if row.split == name] for name in ("background", "enroll", "test")}
    background, enrolment = (blank.features(split[name], training=True) for name in ("background", "enroll"))
    others = enrolment.where(lambda take: not take.variant)
    cut = [replace(row, end=SHORT_SECONDS) for row in split["test"] + split["enroll"]]
    lists = {"tests": blank.features(split["test"]), "others": others, "short": blank.features(cut)}
    lists["same"] = blank.features([r for r in read_recordings(options.same_session) if r.split == "test"])

    print("| start | enrolled | strangers | worst group | strangers, 1.5 s | same session | other session |")
    print("| --- " * 7 + "|")
    for start in options.starts:
        origin = blank
        if start == "from":
            members = next(groups(background.people(), RUN_SPEAKERS, 1))
            origin = trained(
                blank, of(background, members), of(background, members, False)
            ).without_speakers()
        elif start == "background":  # trained once, since it is the same for every group
            origin = copy.deepcopy(blank)
            origin.train_on(of(enrolment, {min(enrolment.people())}), background)
        if start != "pooled":  # an entry then scores the same in any company, so everyone is scored once
            everyone = copy.deepcopy(origin)
            everyone.train_on(enrolment)
            matrices = {name: scored(everyone, takes) for name, takes in lists.items()}
        for size in (size for size in options.sizes if size >= MIN_IMPOSTORS or start == "from"):
            found = defaultdict(list)
            for group in groups(enrolment.people(), size, options.draws):
                system = trained(origin, of(enrolment, group))
                if start == "pooled":
                    table = {name: scored(system, takes) for name, takes in lists.items()}
                else:
                    columns = [everyone.entries.index(entry) for entry in system.entries]
                    table = {name: (rows, values[:, columns]) for name, (rows, values) in matrices.items()}
                whole = (
                    table["tests"][0] + table["others"][0],
                    torch.cat([table["tests"][1], table["others"][1]]),
                )
                found["strangers"].append(decisions(system, *whole, genuine=False))
                found["short"].append(decisions(system, *table["short"], genuine=False))
                for name in "same", "tests":
                    found[name] += [decisions(system, *table[name], genuine=True)]
            strangers, *rest = map(percentages, found.values())
            worst = max(100 * verified.double().mean() for verified, _ in found["strangers"])
            print("|", " | ".join([start, str(size), strangers, f"{worst:.1f}", *rest]), "|", flush=True)


if __name__ == "__main__":
    main()
