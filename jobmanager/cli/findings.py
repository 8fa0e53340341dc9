"""What `check` reports."""

from functools import partial
from typing import NamedTuple


class Finding(NamedTuple):
    status: str
    subject: str
    message: str
    remedy: str = ""


ok = partial(Finding, "ok")
warning = partial(Finding, "warning")
failed = partial(Finding, "failed")
