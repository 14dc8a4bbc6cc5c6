import csv

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spkrec.cli.evaluate import report
from spkrec.errors import InputError
from spkrec.reporting.sweep import summarize
from spkrec.reporting.sweep_figure import sweep_figure
from spkrec.reporting.sweep_jobs import find_parameters, read_jobs
from spkrec.reporting.sweep_rows import group_rows


def summary(folder, *columns):
    with (folder / "summary.csv").open(encoding="utf-8", newline="") as file:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(file)]


def test_seeds_give_a_mean_and_an_interval(tmp_path, add_job, capsys):
    for codes in (16, 8):
        for seed, accuracy in enumerate((0.5, 0.6, 0.7)):
            add_job({"codes": codes, "seed": seed}, accuracy=accuracy, synthetic=True)
    assert summarize(tmp_path) == 0
    assert summary(tmp_path, "codes", "seeds", "corpus") == [
        ("8", "3", "synthetic"),
        ("16", "3", "synthetic"),
    ]
    figures = map(float, summary(tmp_path, "accuracy_low", "accuracy", "accuracy_high")[0])
    assert list(figures) == pytest.approx([0.3516, 0.6, 0.8484], abs=1e-4)
    printed = capsys.readouterr().out
    assert "60.00 [35.16, 84.84]" in printed and "synthetic" in printed


def test_equal_seeds_never_give_an_interval_without_width(tmp_path, add_job, capsys):
    for seed in range(3):
        add_job({"seed": seed}, accuracy=0.1)
    summarize(tmp_path)
    printed = capsys.readouterr().out
    assert "[" not in printed and "The seeds changed nothing" in printed


@pytest.mark.parametrize(
    ("values", "tag", "steps"),
    [
        ((16, -4, 8), "accuracy_by_x", [-4, 8, 16]),
        ((0.5, 1e-2, 2), "accuracy_by_x_times_100", [1, 50, 200]),
        (("b", "a", None), "accuracy_by_row_of_the_table", [1, 2, 3]),
    ],
)
def test_tensorboard_charts_the_metric_against_the_parameter(tmp_path, add_job, values, tag, steps):
    for value in values:
        add_job({"x": value})
    summarize(tmp_path)
    summarize(tmp_path)
    events = EventAccumulator(str(tmp_path / "summary/accuracy")).Reload()
    assert [event.step for event in events.Scalars(f"0_summary/{tag}")] == steps


def test_hparams_lead_with_what_was_asked_and_show_no_constant(tmp_path, add_job, logged):
    for name, size in (("vq", {"codes": 32}), ("gmm", {"components": 8})):
        config = {"a": 1, "model": {"_target_": name.upper(), **size}}
        add_job({"model": name}, config, choices={"model": name}, metric="eer")
    summarize(tmp_path)
    settings, metrics = logged(tmp_path / "summary").columns()
    assert (settings[0], metrics[0]) == ("model", "eer")
    assert settings[1:] == ["model.codes", "model.components"]


def test_jobs_of_different_code_are_said_to_be(tmp_path, add_job, capsys):
    for codes, code in enumerate("aab"):
        add_job({"codes": codes}, code_key=code)
        summarize(tmp_path)
        assert ("2 versions" in capsys.readouterr().out) == (code == "b")


def test_failed_jobs_show_their_cause(tmp_path, add_job, capsys):
    add_job({"name": "[red]$a^$"})
    add_job({"name": "b"}, status="failed", error="too few [/frames]")
    add_job({"name": "c"}, status="running")
    (add_job({"name": "d"}) / "metrics.json").write_text("{")
    (add_job({"name": "e"}) / "job.json").write_text("[]")
    assert summarize(tmp_path) == 4
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("[red]$a^$", "name=b failed: too few [/frames]", "interrupted"))
    assert ("b", "", "too few [/frames]") in summary(tmp_path, "name", "accuracy", "error")
    assert report(tmp_path) == 1


def test_a_reused_folder_keeps_the_latest_and_merges_nothing(tmp_path, add_job, logged, capsys):
    add_job({"codes": 8}, {"codes": 8, "order": 12}, accuracy=0.1)
    add_job({"codes": 16}, {"codes": 16, "order": 20}, accuracy=0.3, data_key="b")
    summarize(tmp_path)
    assert "changed" not in capsys.readouterr().out
    add_job({"codes": 8}, {"codes": 8, "order": 12}, accuracy=0.2, data_key="c")
    summarize(tmp_path)
    assert summary(tmp_path, "codes", "order", "accuracy") == [("8", "12", "0.2"), ("16", "20", "0.3")]
    printed = capsys.readouterr().out
    assert "ran again: 1" in printed and "changed, and 1 of these jobs" in printed
    assert len(logged(tmp_path / "summary").values["0_summary/table"]) == 1


def test_what_follows_from_a_swept_key_is_no_parameter(tmp_path, add_job):
    for seed in (0, 1):
        for name, size in (("vq", {"codes": 32, "passes": 5}), ("gmm", {"components": 8, "passes": 9})):
            model = {"_target_": name.upper(), "seed": seed, **size}
            add_job({"model": name, "seed": seed}, {"model": model, "seed": seed}, choices={"model": name})
    assert find_parameters(read_jobs(tmp_path)[0]) == ["model", "seed"]


def test_a_key_with_null_and_numbers_shows_both_in_hparams(tmp_path, add_job, logged):
    folders = [add_job({"top": top}, {"top": top, "order": 12}) for top in (None, 5)]
    summarize(tmp_path)
    summarize(tmp_path)
    rows = [logged(folder).hparams() for folder in folders]
    assert [(row["top"], row["order"]) for row in rows] == [("null", 12), ("5", 12)]
    assert summary(tmp_path, "top") == [("null",), ("5",)]


@pytest.mark.parametrize(("sizes", "scale"), [((16, 4, 8), "log"), ((12, 4, 8), "linear")])
def test_the_figure_has_a_line_for_each_other_setting(tmp_path, add_job, sizes, scale):
    for features in ("lsp", "mfcc"):
        for size in sizes:
            add_job({"features": features, "size": size}, accuracy=size / 100)
    parameters = ["features", "size"]
    (axes,) = sweep_figure(group_rows(read_jobs(tmp_path)[0], parameters), parameters, "accuracy").axes
    assert (axes.get_xlabel(), axes.get_xscale()) == ("size", scale)
    assert [list(line[0].get_ydata()) for line in axes.containers] == [pytest.approx(sorted(sizes))] * 2


def test_a_single_run_is_accepted_and_an_empty_folder_is_not(tmp_path, add_job):
    with pytest.raises(InputError, match="holds no jobs"):
        summarize(tmp_path)
    run = add_job({}, {"order": 12})
    add_job({}, {"order": 20}, accuracy=0.1).rename(run / "earlier")
    assert report(run) == 0
    assert summary(run, "accuracy") == [("0.5",)]
