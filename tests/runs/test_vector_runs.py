"""Vector steps and PLDA through `spkrec run`."""

import numpy as np

from spkrec.steps.ivector import VariabilityTraining

SMALL = (
    *("experiment=ivector", "normalization.method=none"),
    *("steps.ivector.components=4", "steps.ivector.size=10"),
)


def test_a_sweep_over_lda_trains_the_extractor_once(run, calls):
    updates = calls(VariabilityTraining, "update")
    jobs = run("-m", *SMALL, "steps.ivector.passes=3", "steps.lda.size=4,8").jobs
    assert len(updates) == 3
    assert jobs[0].metrics["model_bytes"] < jobs[1].metrics["model_bytes"]
    gains = jobs[0].events.Scalars("ivector_total_variability/log_likelihood_gain")
    assert len(gains) == 3 and gains[0].value < gains[1].value < gains[2].value


def test_two_ranks_equal_one_process(run):
    words = *SMALL, "steps.lda.size=5", "augment.snr_db=[20,30]"  # three shards, one for each channel
    alone, together = run(*words, "cache_dir=alone", into="alone"), run(*words, "trainer=ddp")
    np.testing.assert_allclose(together.scores["score"], alone.scores["score"], atol=0.05, rtol=0.01)


def test_supervectors_far_wider_than_the_background_meet_plda(run):
    sizes = "steps.supervector.components=32", "features.order=20", "features.deltas=1"
    corpus = "data.path=null", "data.speakers=10", "data.background_speakers=30", "data.takes=4"
    assert run("steps=supervector", "model=plda", *sizes, *corpus).metrics["eer"] < 0.2
