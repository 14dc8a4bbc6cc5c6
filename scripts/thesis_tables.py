"""Run the thesis's sweeps on both LibriSpeech protocols, and redraw the tables and figures of docs/thesis.md.

    python scripts/thesis_tables.py SAME_CHAPTER.csv CROSS_CHAPTER.csv

Finished jobs are kept under multirun/thesis, so a second run only redraws.
"""

import csv
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from spkrec.cli import main

DOCS = Path(__file__).parents[1] / "docs"
PROTOCOLS = ("same chapter", "cross chapter")


@dataclass
class Table:
    experiment: str
    columns: str  # the swept key that runs along the table
    rows: tuple[str, ...] = ()  # the other swept keys
    # The thesis's identification rates by row, in the order of the columns; None where it has none.
    printed: dict[tuple[str, ...], list[float | None]] = field(default_factory=dict)
    seeds: str = "0"
    drawn: bool = True


TABLES = [
    Table("codebook_size", "model.codes", ("features",), {
        ("lpcc",): [69.3, 72.8, 86.8, 90.4, 93.0, 94.0, 94.0, 94.0],
        ("lsp",): [62.3, 72.8, 86.8, 92.1, 94.0, 95.6, 95.6, 95.6],
        ("mfcc",): [74.5, 74.5, 79.8, 87.7, 89.5, 92.1, 92.1, 92.1],
    }),
    Table("feature_order", "features.order", ("features",), {
        ("lpcc",): [82.4, 92.1, 94.0, 94.0, 94.8, 94.8, 94.8, 94.8, 94.8],
        ("lsp",): [86.0, 93.0, 95.6, 95.6, 96.5, 96.5, 96.5, 96.5, 96.5],
        ("mfcc",): [84.2, 89.5, 92.1, 92.1, 92.1, 92.1, 92.1, 92.1, 93.0],
    }),
    Table("vq_snr", "channel.snr_db", ("channel.noisy_enrolment",), {
        ("false",): [14.0, 37.7, 61.4, 81.6, 89.5, 92.1, 92.1, 92.1, 92.1, 92.1],
    }),
    Table("mlp_hidden_units", "model.hidden", ("features.order",), {
        ("12",): [83.3, 83.3, 83.3, 84.2, 79.8], ("24",): [98.0], ("32",): [98.0],
    }, seeds="0,1,2"),
    Table("pnn_seconds", "model.max_seconds", (), {(): [83.3, 87.7, 90.3]}),
    Table("network_snr", "channel.snr_db", ("model", "channel.noisy_enrolment"), {
        ("mlp", "false"): [13.2, 40.5, 81.6, 89.5, 92.1, 92.1, 94.0],
        ("pnn", "false"): [12.3, 22.0, 40.5, 66.6, 86.0, 89.5, 92.1],
    }),
    Table("mlp_impostors", "model.max_seconds", ("model.impostors", "model.balanced"), {
        ("frames", "false"): [None, 72.0], ("codes", "false"): [83.3, None],
    }, seeds="0,1,2", drawn=False),
    Table("mlp_architecture", "model.layers", ("model.single_network",), {
        ("false",): [98.0, 70.1], ("true",): [65.0, None],
    }, seeds="0,1,2", drawn=False),
    Table("pnn_codes", "model.codes", ("features.order",), {
        ("12",): [None, None, 98.0], ("24",): [None, 94.0], ("32",): [93.0],
    }, drawn=False),
    Table("model_families", "model", ("features",), drawn=False),
]  # fmt: skip

Rates = dict[tuple[str, ...], dict[str, float]]  # by row, then by column


def measure(table: Table, protocol: str, manifest: str) -> Rates:
    folder = Path("multirun/thesis") / protocol.replace(" ", "_") / table.experiment
    overrides = [f"experiment={table.experiment}", f"data.path={manifest}", f"seed={table.seeds}"]
    if main(["run", *overrides, f"hydra.sweep.dir={folder}"]):
        sys.exit(f"{table.experiment} failed")
    rates: Rates = {}
    with (folder / "summary.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            key = tuple(row[name] for name in table.rows)
            rates.setdefault(key, {})[row[table.columns]] = 100 * float(row["accuracy"])
    return rates


def label(table: Table, row: tuple[str, ...]) -> str:
    return ", ".join(f"{name.split('.')[-1]}={value}" for name, value in zip(table.rows, row, strict=True))


def markdown(table: Table, sources: dict[str, Rates], columns: list[str]) -> str:
    lines = [["", f"`{table.columns}`", *columns], ["---", "---", *["--:"] * len(columns)]]
    for row in sources[PROTOCOLS[0]]:
        for source, rates in sources.items():
            if row in rates:
                cells = [f"{rates[row][column]:.1f}" if column in rates[row] else "" for column in columns]
                lines.append([label(table, row), source, *cells])
    seeds = f" seed={table.seeds}" if "," in table.seeds else ""
    text = f"    spkrec run experiment={table.experiment} data.path=LIST{seeds}\n\n"
    text += "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return text + (f"\n![The table above, as curves](thesis/{table.experiment}.png)\n" if table.drawn else "")


def draw(table: Table, sources: dict[str, Rates], columns: list[str]) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = figure.subplots(1, len(sources), sharex=True, sharey=True)
    for axes, (source, rates) in zip(panels, sources.items(), strict=True):
        for number, row in enumerate(sources[PROTOCOLS[0]]):
            values = [rates.get(row, {}).get(column, float("nan")) for column in columns]
            axes.plot(
                columns, values, "o-", markersize=3, color=f"C{number}", label=label(table, row) or None
            )
        axes.set(title=source, xlabel=table.columns)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("identified (%)")
    if table.rows:
        panels[1].legend(fontsize="x-small")
    (DOCS / "thesis").mkdir(exist_ok=True)
    figure.savefig(DOCS / "thesis" / f"{table.experiment}.png", dpi=90)


def update(table: Table, manifests: list[str]) -> None:
    ours = {name: measure(table, name, path) for name, path in zip(PROTOCOLS, manifests, strict=True)}
    columns = list(next(iter(ours[PROTOCOLS[0]].values())))
    thesis = {
        row: {column: value for column, value in zip(columns, values, strict=False) if value is not None}
        for row, values in table.printed.items()
    }
    sources = {"thesis": thesis, **ours}
    if table.drawn:
        draw(table, sources, columns)
    page, marker = DOCS / "thesis.md", f"<!-- {table.experiment} -->\n"
    block = marker + markdown(table, sources, columns) + "<!-- end -->"
    text = re.sub(f"{marker}.*?<!-- end -->", lambda _: block, page.read_text(encoding="utf-8"), flags=re.S)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for table in TABLES:
        update(table, sys.argv[1:])
