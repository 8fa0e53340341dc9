"""Traces and schedules as CSV files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from charset_normalizer import from_bytes

COLUMNS = ("job_id", "submission_time", "duration", "num_gpu")
MAX_BYTES = 256 * 2**20
_MAX_NUMBER = 1e12
_LINES_BEFORE_HEADER = 50


class TraceError(Exception):
    pass


class TraceJob(NamedTuple):
    job_id: str
    submission_time: float
    duration: float
    num_gpu: int
    user: str = ""


class Run(NamedTuple):
    job: TraceJob
    start: float
    nodes: tuple[int, ...]
    gpus_each: int

    @property
    def end(self) -> float:
        return self.start + self.job.duration

    @property
    def wait(self) -> float:
        return self.start - self.job.submission_time


def read_trace(path: Path) -> list[TraceJob]:
    """The jobs, by submission time and then id. Raises TraceError, naming the line at fault."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TraceError(f"the file is larger than {MAX_BYTES // 2**20} MiB")
    text = from_bytes(content).best()
    if text is None:
        raise TraceError("this is not a text file; save it as CSV")
    jobs: dict[str, TraceJob] = {}
    try:
        for line, job in _jobs(list(io.StringIO(str(text), newline=None))):
            if jobs.setdefault(job.job_id, job) is not job:
                raise TraceError(f"line {line}: job_id {job.job_id!r:.60} is used twice")
    except csv.Error as error:
        raise TraceError(f"not valid CSV: {error}") from error
    if not jobs:
        raise TraceError("there are no jobs below the header")
    return sorted(jobs.values(), key=lambda job: (job.submission_time, job.job_id))


def write_schedule(runs: Iterable[Run], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["job_id", "start", "end", "nodes"])
    for run in runs:
        nodes = " ".join(f"{index}:{run.gpus_each}" for index in run.nodes)
        writer.writerow([run.job.job_id, _plain(run.start), _plain(run.end), nodes])


def _plain(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def _jobs(lines: list[str]) -> Iterator[tuple[int, TraceJob]]:
    start, separator, header = _find_header(lines)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells, line = [cell.strip() for cell in row], start + reader.line_num
        if not any(cells) or _names(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise TraceError(
                f"line {line} has more cells than the header; is there a {separator!r} in a number?"
            )
        named = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
        try:
            if not named["job_id"]:
                raise ValueError("job_id is empty")
            if re.fullmatch(r"((grand |sub)?total|sum):?", named["job_id"], re.IGNORECASE):
                raise ValueError("this looks like a row of totals; remove it, or rename the job")
            submitted, duration, gpus = (_number(column, named[column], separator) for column in COLUMNS[1:])
            if not gpus.is_integer():
                raise ValueError(f"num_gpu is {named['num_gpu']}, not a whole number")
        except ValueError as error:
            raise TraceError(f"line {line}: {error}") from error
        yield line, TraceJob(named["job_id"], submitted, duration, int(gpus), named.get("user", ""))


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names. Spreadsheets often have a title above it."""
    missing = list(COLUMNS)
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER], start=1):
        for separator in ",;\t|":
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            missing = min(missing, [column for column in COLUMNS if column not in names], key=len)
            if missing:
                continue
            if twice := [column for column in TraceJob._fields if names.count(column) > 1]:
                raise TraceError(f"line {number}: there are two columns named {twice[0]}")
            return number, separator, names
    raise TraceError(f"no header line names {', '.join(missing)}; a trace needs {', '.join(COLUMNS)}")


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]


def _number(column: str, cell: str, separator: str) -> float:
    # Where commas separate cells, a point is a decimal point. Elsewhere either mark may group thousands.
    marks = "," if separator == "," else ",."
    if re.fullmatch(rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}", cell):
        raise ValueError(f"{column} is {cell}, which has two readings; save it without thousands separators")
    digits = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", cell).replace(",", ".")
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", digits) or float(digits) > _MAX_NUMBER:
        raise ValueError(f"{column} is {cell!r:.40}; it must be a plain number from 0 to {_MAX_NUMBER:.0e}")
    return float(digits)
