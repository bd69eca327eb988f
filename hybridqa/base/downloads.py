"""Fetches the official SQuAD and GloVe files into the user's cache."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from hybridqa.base.cache import cache_folder
from hybridqa.base.errors import InputError

_log = logging.getLogger(__name__)
_TIMEOUTS = 5, 60  # seconds to connect, and between two reads
_CHUNK = 1 << 16


class Source(NamedTuple):
    url: str
    size: int
    sha256: str


class Download(NamedTuple):
    name: str
    sources: tuple[Source, ...]  # the official one, then mirrors

    @property
    def path(self) -> Path:
        return cache_folder() / "data" / self.name


_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset/"
_SOURCES = {
    "train-v1.1.json": (
        Source(
            _SQUAD + "train-v1.1.json",
            30_288_272,
            "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
        ),
    ),
    "dev-v1.1.json": (
        Source(
            _SQUAD + "dev-v1.1.json",
            4_854_279,
            "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
        ),
    ),
    "glove.6B.zip": (
        Source(
            "https://nlp.stanford.edu/data/glove.6B.zip",
            862_182_613,
            "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
        ),
        Source(  # the same vectors in another archive
            "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip",
            862_182_753,
            "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
        ),
    ),
    "train-v2.0.json": (
        Source(
            _SQUAD + "train-v2.0.json",
            42_123_633,
            "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002",
        ),
    ),
    "dev-v2.0.json": (
        Source(
            _SQUAD + "dev-v2.0.json",
            4_370_528,
            "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8",
        ),
    ),
}
SQUAD_TRAIN, SQUAD_DEV, GLOVE, SQUAD2_TRAIN, SQUAD2_DEV = (Download(*x) for x in _SOURCES.items())


class _Failed(Exception):
    """One source did not deliver."""


def fetch(wanted: Sequence[Download]) -> list[Path]:
    """Each file's path. A file gets its name only once it is whole and its checksum is right."""
    for download in wanted:
        download.path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(download.path.with_name(f".{download.name}.lock")):
            if download.path.exists():
                _check(download)
            elif failures := _try_sources(download):
                raise InputError(_by_hand(download, failures, wanted))
    return [download.path for download in wanted]


def _check(download: Download) -> None:
    import pooch

    if pooch.file_hash(str(download.path)) not in (source.sha256 for source in download.sources):
        raise InputError(
            f"{download.path} does not have the official checksum. Delete it to download it "
            "again, or name it with --train, --dev or --vectors to use it as it is"
        )


def _try_sources(download: Download) -> list[str]:
    """Why each source failed, or nothing if one delivered."""
    failures = []
    for source in download.sources:
        try:
            _retrieve(source, download.path)
        except _Failed as failure:
            failures.append(f"{source.url}: {failure}")
        else:
            for line in failures:
                _log.info("%s; used the mirror", line)
            _log.info("Downloaded %s", download.path)
            return []
    return failures


def _retrieve(source: Source, path: Path) -> None:
    import pooch
    import requests

    bar = _Bar(source, path.name)

    def transfer(url: str, partial: str, _: object) -> None:
        pooch.HTTPDownloader(bar, _CHUNK, timeout=_TIMEOUTS)(url, partial, None)
        with open(partial, "rb") as file:
            if file.read(200).lstrip().startswith(b"<"):
                raise _Failed("the server sent a web page, not the file")
            if (size := file.seek(0, os.SEEK_END)) < source.size:
                raise _Failed(f"the download was cut off at {size:,} of {source.size:,} bytes")

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(source.url, source.sha256, path.name, path.parent, downloader=transfer)
    except requests.HTTPError as error:
        reply = error.response
        raise _Failed(f"HTTP {reply.status_code}" if reply is not None else error) from None
    except requests.exceptions.SSLError:
        raise _Failed("the server's certificate cannot be verified") from None
    except requests.RequestException as error:
        cut_off = bar.begun or isinstance(error, requests.exceptions.ChunkedEncodingError)
        raise _Failed("the download was cut off" if cut_off else "no connection") from None
    except ValueError:
        raise _Failed("the checksum is wrong") from None
    finally:
        bar.close()


def _by_hand(failed: Download, failures: list[str], wanted: Sequence[Download]) -> str:
    lines = [f"cannot download {failed.name} ({'; '.join(failures)})."]
    lines.append("Try again, or get these on another machine:")
    for download in wanted:
        if not download.path.exists():
            lines.append(f"  {download.sources[0].url}\n    and save it as {download.path}")
    return "\n".join(lines)


class _Bar:
    """Progress, through the four members that pooch expects of a bar."""

    total = 0

    def __init__(self, source: Source, name: str) -> None:
        from rich import progress
        from rich.console import Console

        self.begun, self._source = False, source
        console = Console(stderr=True)
        columns: list[Any] = [name, progress.BarColumn(), progress.DownloadColumn()]
        columns += [progress.TransferSpeedColumn(), progress.TimeRemainingColumn()]
        self._bar = progress.Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        )
        self._task = self._bar.add_task(name, total=source.size)

    def update(self, count: int) -> None:
        if not self.begun:
            self.begun = True
            _log.info("Downloading %s (%.0f MB)", self._source.url, self._source.size / 1e6)
            self._bar.start()
        self._bar.advance(self._task, count)

    def reset(self) -> None:
        self._bar.reset(self._task)

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
