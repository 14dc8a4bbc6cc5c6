"""Tables in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], notes: Sequence[str] = (), labels: int = 1
) -> None:
    """Print `labels` columns of names, then columns of numbers, then notes. Nothing is read as markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # keep each row of a log file on one line
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    crowded = sum(len(name) + 3 for name in header) > console.width
    for index, name in enumerate(header):
        # In a narrow terminal, a heading should break between its words before any number breaks.
        text = name.replace("_", " ") if crowded else name
        table.add_column(text, justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(table)
    for note in notes:
        console.print(note, soft_wrap=True)
