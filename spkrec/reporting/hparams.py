"""Rows of TensorBoard's HParams tab.

No "experiment" summary is written, so the tab takes its columns from all runs and not from the first.
The tab hides runs when a column mixes types. A job cannot know its neighbours' types, so it leaves its
nulls out; the summary of the sweep then writes the rows again, with such columns as text.
"""

import math
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData, SessionEndInfo, SessionStartInfo

from spkrec.reporting.events import EventFile
from spkrec.reporting.settings import Setting, is_number, spelled


def write_row(folder: Path, settings: Mapping[str, Setting], synthetic: bool) -> None:
    """Write or replace the row of the run in `folder`."""
    start = SessionStartInfo()
    for key, value in {**settings, "synthetic": synthetic}.items():
        if isinstance(value, bool):
            start.hparams[key].bool_value = value
        elif isinstance(value, int | float) and math.isfinite(value):
            start.hparams[key].number_value = value
        elif value is not None:
            start.hparams[key].string_value = spelled(value)
    end = SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    parts = {
        metadata.SESSION_START_INFO_TAG: HParamsPluginData(session_start_info=start),
        metadata.SESSION_END_INFO_TAG: HParamsPluginData(session_end_info=end),
    }
    with EventFile(folder, "hparams", replace=True) as events:
        for tag, data in parts.items():
            described = metadata.create_summary_metadata(data)
            events.add(Summary.Value(tag=tag, metadata=described, tensor=metadata.NULL_TENSOR))


def align_rows(runs: Mapping[Path, tuple[Mapping[str, Setting], bool]]) -> None:
    """Given each run's settings and whether it is synthetic, spell as text the keys that mix types."""
    types: dict[str, set[type]] = {}
    for settings, _ in runs.values():
        for key, value in settings.items():
            types.setdefault(key, set()).add(_column_type(value))
    mixed = {key for key, seen in types.items() if len(seen) > 1}
    for folder, (settings, synthetic) in runs.items():
        if mixed & settings.keys():
            write_row(folder, {k: spelled(v) if k in mixed else v for k, v in settings.items()}, synthetic)


def _column_type(value: Setting) -> type:
    if isinstance(value, int | float) and is_number(value):
        return float if math.isfinite(value) else str
    return type(value)
