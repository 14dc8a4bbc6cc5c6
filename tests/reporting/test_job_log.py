import io

import numpy as np
import polars as pl
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.plugin_util import markdown_to_safe_html

from spkrec.evaluation.results import evaluate
from spkrec.evaluation.scored import ScoredTrials
from spkrec.metrics import Identification
from spkrec.reporting.confusion import confusion_picture
from spkrec.reporting.job import SECONDS, JobLog, log_config


def trials_of(names):
    """One recording of each speaker. The first is taken for the second, and the last has no valid score."""
    scores = np.eye(len(names))
    scores[0, 1], scores[-1] = 2, -np.inf
    recordings, claims = np.indices(scores.shape).reshape(2, -1)
    columns = {"speaker": pl.Series(names)[claims], "recording": recordings, "score": scores.ravel()}
    return pl.DataFrame(columns | {"target": recordings == claims})


@pytest.mark.parametrize("figures", [False, True])
def test_results_are_logged(tmp_path, logged, figures):
    trials = trials_of(["007", "$x^$", "سمير", "d"])
    with JobLog(tmp_path, synthetic=True) as log:
        log.results(evaluate(trials), {"enrol": 0.25}, ScoredTrials(trials), figures)
    events = logged(tmp_path)
    assert [events.values[tag][0].simple_value for tag in ("z_metrics/accuracy", f"{SECONDS}/enrol")] == [
        0.5,
        0.25,
    ]
    assert "<td>007</td><td>$x^$</td>" in events.text("confusions")
    assert "synthetic" in events.text("metrics") and "z_pictures/confusion_synthetic" in events.values
    assert ("z_pictures/det_synthetic" in events.values) == (tmp_path / "det.png").exists() == figures


def test_users_text_is_not_markup(tmp_path, logged):
    log_config(tmp_path, {"path": "<b>x</b> *a* [b](c)\n\n# d"}, {}, synthetic=False)
    page = markdown_to_safe_html(logged(tmp_path).text("config"))
    assert "&lt;b&gt;x&lt;/b&gt; *a* [b](c)" in page and "<h1>" not in page and "synthetic" not in page


@pytest.mark.parametrize("source", [torch.rand(20, 30), np.zeros((20, 30, 3)), Figure((0.3, 0.2), 100)])
def test_images_keep_their_size(tmp_path, logged, source):
    with JobLog(tmp_path, synthetic=False) as log:
        log.image("picture", source)
    png = logged(tmp_path).values["z_pictures/picture"][0].image.encoded_image_string
    assert Image.open(io.BytesIO(png)).size == (30, 20)


@pytest.mark.parametrize("speakers", [2, 40, 1000])
def test_one_error_shows_among_any_number_of_speakers(speakers):
    def has_red(best):
        picture = confusion_picture(Identification(best, truth), [f"speaker {i}" for i in truth], "title")
        assert max(picture.size) < 800
        pixels = np.asarray(picture.convert("RGB"), dtype=int)
        return (pixels[..., 0] > pixels[..., 2] + 30).any()

    truth = np.arange(speakers)
    assert has_red(np.r_[1, truth[1:]]) and not has_red(truth)
