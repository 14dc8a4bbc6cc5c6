import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from spkrec import metrics
from spkrec.evaluation.people import people_of
from spkrec.evaluation.results import evaluate, measure
from spkrec.evaluation.scored import ScoredTrials
from spkrec.metrics import Estimate, Measure
from spkrec.metrics.intervals import student_quantile

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "scripts/interval_coverage.py"))


def scored_grid(speakers=30, tests=8, gap=2.0, noise_seed=0):
    table = SIMULATION["trials"](speakers, tests)
    of_people, spread = SIMULATION["deviations"](np.random.default_rng(0), table)
    noise = np.random.default_rng([1, noise_seed]).normal(size=len(table))
    return table.with_columns(score=of_people + spread * noise + gap * table["target"].to_numpy())


def test_intervals_hold_the_truth_of_a_simulation():
    assert min(SIMULATION["coverage"](20, 3, 0.05, repeats=50).values()) >= 0.84


def test_the_draws_spread_as_a_plain_bootstrap_of_both_sides_does():
    table, rng = scored_grid(), np.random.default_rng(0)
    scores = table["score"].to_numpy().reshape(30, 8, 30).transpose(0, 2, 1)  # (true, claimed, tests)
    eers = []
    for drawn in rng.integers(30, size=(400, 30)):
        eers.append(metrics.eer(scores[drawn, drawn], scores[drawn][:, drawn][drawn[:, None] != drawn]))
    assert np.nanstd(measure(ScoredTrials(table))["eer"].draws) == pytest.approx(np.std(eers), rel=0.15)


@pytest.mark.parametrize("named_by", ["true_speaker", "recording"])
def test_one_impostor_who_causes_every_false_accept_widens_the_interval(named_by):
    table = scored_grid(tests=29)
    everyone = table.with_columns(accepted=pl.col("target") | (pl.col("recording") % 30 == pl.col("speaker")))
    one = table.with_columns(accepted=pl.col("target") | (pl.col("true_speaker") == 0))
    columns = {"speaker", "target", "score", "accepted", named_by}
    even, uneven = (evaluate(t.select(*columns))["false_accept_rate_interval"] for t in (everyone, one))
    assert even[1] < 0.05 < 0.1 < uneven[1]


def test_no_errors_still_leave_room_for_some():
    low, high = evaluate(scored_grid(gap=50))["accuracy_interval"]
    reference = stats.binomtest(240, 240).proportion_ci(method="wilson")
    assert (low, high) == pytest.approx(reference, abs=0.002)


@pytest.mark.parametrize("name", ["min_dcf", "min_cllr", "act_dcf", "cllr"])
def test_the_draws_of_a_cost_lie_about_it(name):
    table = scored_grid().with_columns(score=2 * (pl.col("score") - 1))
    found = measure(ScoredTrials(table), calibrated=True, p_target=0.3)[name]
    assert abs(np.nanmean(found.draws) - found.value) < np.nanstd(found.draws) < 0.2 * found.value


def test_pairing_tells_apart_systems_whose_intervals_overlap():
    def estimate(**settings):
        return Estimate({0: measure(ScoredTrials(scored_grid(**settings)))["eer"]})

    good, slightly_worse, other_noise = estimate(), estimate(gap=1.8), estimate(noise_seed=1)
    assert slightly_worse.interval()[0] < good.value < slightly_worse.value
    assert metrics.difference(slightly_worse, good)[0] > 0
    assert metrics.difference(good, good) == (0, 0)
    assert metrics.level_with_best([good, estimate(gap=1), other_noise], False) == [True, False, True]


def test_seeds_that_differ_widen_the_interval_and_equal_ones_do_not():
    one = measure(ScoredTrials(scored_grid()))["eer"]
    alone = Estimate({0: one}).interval()
    assert Estimate(dict.fromkeys(range(3), one)).interval() == pytest.approx(alone)
    low, high = Estimate(
        {seed: one._replace(value=one.value + 0.08 * seed) for seed in (-1, 0, 1)}
    ).interval()
    assert low < alone[0] - 0.02 and high > alone[1] + 0.02


@pytest.mark.parametrize("count", [2, 3, 10, 200])
def test_seeds_alone_give_the_t_interval_of_scipy(count):
    values = np.random.default_rng(0).normal(100, size=count)
    expected = stats.t.interval(0.95, count - 1, values.mean(), stats.sem(values))
    assert Estimate(dict(enumerate(map(Measure, values)))).interval() == pytest.approx(expected, rel=1e-5)
    assert student_quantile(count, 0.0005) == pytest.approx(stats.t.isf(0.0005, count), rel=1e-3)


def test_enrolments_that_share_a_target_test_are_one_person():
    rows = [("a1", "x", True), ("a2", "x", True), ("a2", "y", True), ("b", "y", False), ("b", "z", False)]
    table = pl.DataFrame(rows, ["speaker", "path", "target"], orient="row")
    names, claimed, speaking = people_of(table, table["target"].to_numpy())
    assert names[:2] == ["a1", "b"]
    assert (claimed.tolist(), speaking.tolist()) == ([0, 0, 0, 1, 1], [0, 0, 0, 0, 2])
