"""`hybridqa export`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

_log = logging.getLogger(__name__)


def export(
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an earlier export.")],
    model: Annotated[
        Path | None, Option(metavar="DIR", help="A run's --out folder. [default: bundled]")
    ] = None,
    int8: Annotated[
        bool, Option("--int8", help="Have it answer in int8, which is faster.")
    ] = False,
) -> None:
    """Write a model to a folder that needs no hub and no cache."""
    from hybridqa.reader import Reader

    Reader.load(model, "cpu").save(out, int8)
    _log.info("Wrote %s", out)
