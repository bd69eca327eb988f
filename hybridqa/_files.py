"""Reading files that may be compressed or broken, and writing files that never are."""

import codecs
import gzip
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hybridqa._errors import InputError

PARTIAL = ".partial"  # the suffix of a file that is still being written
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    """A binary stream with `peek`, gunzipped if need be. Any failure to read names the file."""
    try:
        with open(path, "rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: the archive is cut off or damaged ({error})") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not valid {error.encoding.upper()}; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def read_bytes(path: Path) -> bytes:
    with reading(path) as stream:
        return stream.read()


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte-order mark. Line ends stay as they are, so offsets hold."""
    content = read_bytes(path)
    try:
        return content.decode("utf-16" if content.startswith(UTF16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(_undecodable(path, error)) from None


def parse_json(path: Path, content: bytes, expected: str, **options: Any) -> Any:
    """`content` in any Unicode encoding. `expected` tells the user what the file should hold."""
    if not content.strip():
        raise InputError(f"{path} is empty; expected {expected}")
    if content.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"<"):
        raise InputError(f"{path} is HTML, perhaps a failed download; expected {expected}")
    try:
        return json.loads(content, **options)
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(_undecodable(path, error)) from None
    except json.JSONDecodeError as error:
        cut_off = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        found = "the JSON is cut off" if cut_off else f"not valid JSON ({error.msg})"
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}, {place}: {found}; expected {expected}") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply; expected {expected}") from None
    except ValueError:
        raise InputError(f"{path}: a number is too long to read; expected {expected}") from None


def write_atomically(path: Path, content: bytes) -> None:
    """Whenever the process dies or the disk fills, `path` holds its old content or all the new."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_atomically(path, (json.dumps(value, indent=indent) + "\n").encode())


def _undecodable(path: Path, error: UnicodeDecodeError) -> str:
    return f"{path}, byte {error.start}: not valid {error.encoding.upper()} text; save it as UTF-8"
