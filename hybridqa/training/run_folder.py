"""A run's folder: who may write to it, its record of settings, and its log."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from hybridqa._errors import InputError
from hybridqa._files import PARTIAL, write_json
from hybridqa.models.folder import FORMAT_VERSION, read_versioned
from hybridqa.training.settings import FIXED_ON_RESUME, Settings, flag

RECORD = "training.json"  # written first, so it marks a folder as a run
LOG = "metrics.jsonl"
_LOCK = ".lock"
_FILES = ("train", "dev", "vectors")


class Record(NamedTuple):
    settings: Settings
    digests: dict[str, str | None]  # of each data file's content


def earlier_run(folder: Path, resume: bool) -> Record | None:
    """The run to go on with, or None where `folder` is free for a new one."""
    if (folder / RECORD).exists():
        if not resume:
            raise InputError(f"{folder} already holds a run: pass --resume, or another --out")
        return _read_record(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out must be a folder, but {folder} is a file")
    if folder.exists() and set(os.listdir(folder)) - {_LOCK, f".{RECORD}{PARTIAL}"}:
        raise InputError(f"{folder} is not empty and holds no run to resume: pass another --out")
    return None


def settings_for(earlier: Record | None, options: dict[str, Any]) -> Settings:
    """The options given, over the earlier run's or the defaults."""
    if earlier is None:
        return Settings(**options)
    for name in FIXED_ON_RESUME:
        was = getattr(earlier.settings, name)
        if options.get(name, was) != was:
            raise InputError(f"the run began with {flag(name)} {was}, which --resume cannot change")
    if options.keys() & {"epochs", "max_steps"}:  # a new length replaces the old one wholly
        options = {"epochs": None, "max_steps": None} | options
    return replace(earlier.settings, **options)


def check_same_data(earlier: Record, now: Record) -> None:
    for name in _FILES:
        if earlier.digests.get(name) not in (None, now.digests.get(name)):
            path = getattr(now.settings, name)
            raise InputError(f"{path} differs from the {flag(name)} file that the run began with")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates `folder`, and keeps other runs out of it. The lock dies with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    with lock:
        yield


def write_record(folder: Path, record: Record) -> None:
    settings = asdict(record.settings)
    settings |= {name: os.path.abspath(settings[name]) for name in _FILES if settings[name]}
    content = {"format_version": FORMAT_VERSION, "settings": settings, "digests": record.digests}
    write_json(folder / RECORD, content)


def append_to_log(folder: Path, keep_bytes: int, rows: Iterable[dict[str, Any]]) -> int:
    """Drops what a killed run logged after its checkpoint, and adds `rows`. Gives the new size."""
    with open(folder / LOG, "ab") as file:
        if file.tell() > keep_bytes:
            file.truncate(keep_bytes)
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
        return file.seek(0, os.SEEK_END)


def _read_record(folder: Path) -> Record:
    content = read_versioned(folder / RECORD)
    try:
        settings = content["settings"]
        settings |= {name: str(folder / settings[name]) for name in _FILES if settings[name]}
        return Record(Settings(**settings), dict(content["digests"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / RECORD} is damaged, or from a newer hybridqa ({error!r})"
        ) from None
