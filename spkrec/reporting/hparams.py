"""TensorBoard's HParams tab.

Each job writes its row. The tab hides runs when a column mixes types, and a job cannot know its
neighbours' types, so it leaves its nulls out. The summary of the sweep then writes the rows again, with
such columns as text, and says which columns there are and which come first.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData, SessionEndInfo, SessionStartInfo

from spkrec.reporting.events import EventFile
from spkrec.reporting.settings import Setting, is_number, spelled

Row = Mapping[str, Setting]
TYPES: dict[type, Any] = {float: api_pb2.DATA_TYPE_FLOAT64, bool: api_pb2.DATA_TYPE_BOOL}


def write_row(folder: Path, row: Row) -> None:
    """Write or replace the row of the run in `folder`."""
    start = SessionStartInfo()
    for key, value in row.items():
        if isinstance(value, bool):
            start.hparams[key].bool_value = value
        elif isinstance(value, int | float) and math.isfinite(value):
            start.hparams[key].number_value = value
        elif value is not None:
            start.hparams[key].string_value = spelled(value)
    end = SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    with EventFile(folder, "hparams") as events:
        events.add(_value(metadata.SESSION_START_INFO_TAG, HParamsPluginData(session_start_info=start)))
        events.add(_value(metadata.SESSION_END_INFO_TAG, HParamsPluginData(session_end_info=end)))


def write_columns(
    events: EventFile, rows: Mapping[Path, Row], parameters: Sequence[str], metrics: Mapping[str, str]
) -> None:
    """Declare the tab's columns, and rewrite the rows whose columns mix types.

    The columns are `parameters`, the other keys in which runs differ, and `metrics`, which maps names to
    tags. Constant keys are left out: the tab opens with five keys, which could push the metrics off screen.
    """
    types: dict[str, set[type]] = {key: set() for key in parameters}
    for row in rows.values():
        for key, value in row.items():
            types.setdefault(key, set()).add(_column_type(value))
    mixed = {key for key, seen in types.items() if len(seen) > 1}
    for folder, row in rows.items():
        if mixed & row.keys():
            write_row(folder, {key: spelled(value) if key in mixed else value for key, value in row.items()})
    experiment = api_pb2.Experiment()
    for key, seen in types.items():
        values = {spelled(row.get(key)) for row in rows.values()}
        has_a_value = bool(seen - {type(None)})
        if has_a_value and (len(values) > 1 or key in parameters):
            kind = TYPES.get(str if key in mixed else next(iter(seen)), api_pb2.DATA_TYPE_STRING)
            experiment.hparam_infos.add(name=key, type=kind, differs=key in parameters)
    for name, tag in metrics.items():
        experiment.metric_infos.add(name=api_pb2.MetricName(tag=tag), display_name=name)
    events.add(_value(metadata.EXPERIMENT_TAG, HParamsPluginData(experiment=experiment)))


def _value(tag: str, data: HParamsPluginData) -> Summary.Value:
    return Summary.Value(
        tag=tag, metadata=metadata.create_summary_metadata(data), tensor=metadata.NULL_TENSOR
    )


def _column_type(value: Setting) -> type:
    if isinstance(value, int | float) and is_number(value):
        return float if math.isfinite(value) else str
    return type(value)
