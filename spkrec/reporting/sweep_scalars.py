"""A sweep's metric against its parameter as a TensorBoard chart, whose x axis holds only whole steps."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from spkrec.reporting.events import EventFile
from spkrec.reporting.sweep_figure import Lines
from spkrec.reporting.sweep_rows import Row

MAX_DECIMALS = 9
MAX_LINES = 24


def write_lines(
    folder: Path, section: str, rows: Sequence[Row], parameters: Sequence[str], metric: str
) -> None:
    """Write each line of the chart as a TensorBoard run below `folder`.

    A step is the parameter times the power of ten that makes it whole, or else the row's number in the
    table. The chart's name says which.
    """
    lines = Lines.of(rows, parameters)
    if lines.numeric and len(lines.rows) <= MAX_LINES:
        exponents = [Decimal(row.label(lines.across)).normalize().as_tuple().exponent for row in rows]
        scale = 10 ** min(max(0, *(-int(exponent) for exponent in exponents)), MAX_DECIMALS)
        axis = lines.across if scale == 1 else f"{lines.across}_times_{scale}"
        charts = {
            line[0].name(lines.others): [(round(float(row.label(lines.across)) * scale), row) for row in line]
            for line in lines.rows.values()
        }
    else:
        axis, charts = "row_of_the_table", {"": list(enumerate(rows, 1))}
    taken: set[str] = set()
    for name, points in charts.items():
        run = re.sub(r"[^\w=,.+-]+", "_", name.replace(" ", ","), flags=re.ASCII)[-100:] or metric
        while run in taken:
            run += "_"
        taken.add(run)
        with EventFile(folder / run, "summary") as events:
            for step, row in sorted(points, key=lambda point: point[0]):
                if (value := row.mean(metric)) is not None:
                    events.scalars({f"{section}/{metric}_by_{axis.replace('/', '.')}": value}, step)
