"""How often the 95 % intervals hold the truth, on simulated speakers.

A speaker has a level of their own as a target, as a claim and as an impostor, and so has each pair. Scores
are Gaussian, so the true error rates are known. Usage: python scripts/interval_coverage.py [REPEATS]
"""

import math
import sys
from collections import defaultdict
from statistics import NormalDist

import numpy as np
import polars as pl

from spkrec.evaluation.results import measure
from spkrec.evaluation.scored import ScoredTrials
from spkrec.metrics import Estimate, difference

NORMAL = NormalDist()
# Shares of the scores' variance. The rest belongs to the single trial.
TARGET_SPEAKER, CLAIM, IMPOSTOR, PAIR = 0.3, 0.1, 0.2, 0.2
SEED_SPREAD = 0.1  # of the targets' mean, from one seed to the next
CASES = [(10, 5, 0.05), (20, 3, 0.05), (40, 10, 0.05), (40, 10, 0.01), (100, 5, 0.15)]  # speakers, tests, EER
THRESHOLDS = np.linspace(0, 6, 601)
QUANTILES = np.array([NORMAL.inv_cdf((rank + 0.5) / 20_000) for rank in range(20_000)])


def trials(speakers: int, tests: int) -> pl.DataFrame:
    recording, claim = np.divmod(np.arange(speakers * tests * speakers), speakers)
    true = recording // tests
    return pl.DataFrame(
        {"speaker": claim, "true_speaker": true, "recording": recording, "target": claim == true}
    )


def deviations(rng: np.random.Generator, table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's part of the score that its people decide, and the spread of the rest."""
    claim, true, target = (table[name].to_numpy() for name in ("speaker", "true_speaker", "target"))
    own, claimed, impostor = rng.normal(size=(3, claim.max() + 1))
    pair = rng.normal(size=(len(own), len(own)))
    other = CLAIM**0.5 * claimed[claim] + IMPOSTOR**0.5 * impostor[true] + PAIR**0.5 * pair[claim, true]
    rest = np.where(target, 1 - TARGET_SPEAKER, 1 - CLAIM - IMPOSTOR - PAIR)
    return np.where(target, TARGET_SPEAKER**0.5 * own[claim], other), np.sqrt(rest)


def coverage(speakers: int, tests: int, eer: float, repeats: int) -> dict[str, float]:
    rng, table, gap = np.random.default_rng(0), trials(speakers, tests), -2 * NORMAL.inv_cdf(eer)
    truths = {
        "eer": eer,
        "eer_interpolated": eer,
        "min_dcf": min(NORMAL.cdf(t - gap) + 99 * NORMAL.cdf(-t) for t in THRESHOLDS),
        "min_cllr": float(np.logaddexp(0, -gap * (QUANTILES + gap / 2)).mean() / math.log(2)),
        "miss_rate": eer,
        "false_accept_rate": eer,
    }
    held = defaultdict(list)
    for repeat in range(repeats):
        named = table.with_columns(pl.col("speaker", "true_speaker") + repeat * speakers)
        of_people, spread = deviations(rng, table)

        def system(gap: float, named=named, of_people=of_people, spread=spread) -> dict:
            scores = of_people + spread * rng.normal(size=len(table)) + gap * table["target"].to_numpy()
            return measure(ScoredTrials(named.with_columns(score=scores, accepted=scores > gap / 2)))

        def holds(interval: tuple[float, float], truth: float) -> bool:
            return interval[0] <= truth <= interval[1]

        first, worse = system(gap), system(0.8 * gap)
        for name, truth in truths.items():
            held[name].append(holds(Estimate({0: first[name]}).interval(), truth))
        paired = difference(Estimate({0: worse["eer"]}), Estimate({0: first["eer"]}))
        held["EER difference"].append(holds(paired, NORMAL.cdf(-0.4 * gap) - eer))
        seeds = Estimate({seed: system(rng.normal(gap, SEED_SPREAD))["eer"] for seed in range(3)})
        mean = NORMAL.cdf(-gap / 2 / math.sqrt(1 + SEED_SPREAD**2 / 4))
        held["EER, 3 seeds"].append(holds(seeds.interval(), mean))
    return {name: float(np.mean(flags)) for name, flags in held.items()}


if __name__ == "__main__":
    for place, case in enumerate(CASES):
        shares = coverage(*case, repeats=int(sys.argv[1]) if len(sys.argv) > 1 else 400)
        if not place:
            print("| speakers | tests of each | true EER (%) |", " | ".join(shares), "|")
            print("|", " | ".join(["--:"] * (3 + len(shares))), "|")
        cells = [*case[:2], f"{100 * case[2]:g}", *(f"{100 * share:.0f}" for share in shares.values())]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
