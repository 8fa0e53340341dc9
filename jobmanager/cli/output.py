"""Tables for people; JSON and CSV for programs. No value is ever read as markup or as a formula."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from jobmanager.cli.common import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

COLOURS = {
    **dict.fromkeys(("running", "finished", "ok"), "green"),
    **dict.fromkeys(("failed", "error"), "red"),
    **dict.fromkeys(("unapproved", "queued", "scheduling", "pending", "warning"), "yellow"),
}
# The columns that give way on a narrow terminal. An id is no use unless it is whole.
PROSE = ("NAME", "DETAIL")
FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)


def show(*parts: RenderableType) -> None:
    screen = console()
    with screen.capture() as captured:
        for part in parts:
            screen.print(part)
    click.echo("\n".join(line.rstrip(" ") for line in captured.get().splitlines()))


def cell(value: object) -> Text:
    if isinstance(value, datetime):
        return Text(f"{value:%Y-%m-%d %H:%M:%S}")
    return Text("" if value is None else printable(str(value)))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], one_line: bool = False) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headings))
    for heading in headings:
        grid.add_column(heading, no_wrap=heading not in PROSE, overflow="fold")
    for row in rows:
        cells = [cell(value) for value in row]
        for heading, text in zip(headings, cells, strict=True):
            if heading == "STATUS":
                text.style = COLOURS.get(text.plain, "")
            if one_line:
                text.plain, text.no_wrap, text.overflow = " ".join(text.plain.split()), True, "ellipsis"
        grid.add_row(*cells)
    return grid


def as_utc(moment: datetime) -> datetime:
    """The database's times, and those typed without a zone, are UTC."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=lambda moment: as_utc(moment).isoformat()))


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Text is always quoted, so that a spreadsheet which splits on `;` finds no formula inside a cell.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    click.echo(",".join(headings))
    writer.writerows([_inert(value) if isinstance(value, str) else value for value in row] for row in rows)


def _inert(text: str) -> str:
    return printable(f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text)
