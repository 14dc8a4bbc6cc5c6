import json

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams import metadata


class Logged:
    """What a folder's event files hold, as lists of values by tag."""

    def __init__(self, folder):
        self.values = {}
        for path in sorted(folder.glob("events.*")):
            for event in LegacyEventFileLoader(str(path)).Load():
                for value in event.summary.value:
                    self.values.setdefault(value.tag, []).append(value)

    def text(self, tag):
        (value,) = self.values[tag]
        return value.tensor.string_val[0].decode()

    def hparams(self):
        (value,) = self.values[metadata.SESSION_START_INFO_TAG]
        row = metadata.parse_session_start_info_plugin_data(value.metadata.plugin_data.content).hparams
        return {key: getattr(cell, cell.WhichOneof("kind")) for key, cell in row.items()}

    def columns(self):
        """The names of the HParams tab's settings and metrics, as its server orders them."""
        (value,) = self.values[metadata.EXPERIMENT_TAG]
        experiment = metadata.parse_experiment_plugin_data(value.metadata.plugin_data.content)
        settings = sorted(experiment.hparam_infos, key=lambda info: (not info.differs, info.name))
        return [info.name for info in settings], [info.display_name for info in experiment.metric_infos]


@pytest.fixture
def logged():
    return Logged


@pytest.fixture
def add_job(tmp_path):
    """Leave a job's files in tmp_path, as the runner would."""

    def add(swept, config=None, accuracy=0.5, **fields):
        number = len(list(tmp_path.glob("*/job.json")))
        folder = tmp_path / str(number)
        folder.mkdir()
        config = swept if config is None else config
        record = {"status": "finished", "config": config, "swept": swept, "started": number, "data_key": "a"}
        record |= {"config_key": json.dumps(config, sort_keys=True), "metric": "accuracy", **fields}
        (folder / "job.json").write_text(json.dumps(record))
        if record["status"] == "finished":
            (folder / "metrics.json").write_text(json.dumps({"accuracy": accuracy, "eer": 0.1, "cllr": None}))
        return folder

    return add
