"""Which of the compiled instruction sets the native code uses, and whether tests have run it."""

import os
import platform
from collections.abc import Sequence

from hybridqa.base.errors import InputError

_KNOWN = ("portable", "avx2", "avx512")
TESTED = _KNOWN if platform.machine().lower() in ("x86_64", "amd64") else ()

forced = os.environ.get("HYBRIDQA_ISA", "")


def chosen_set(usable: Sequence[str]) -> str:
    """The fastest, unless one is `forced`."""
    return checked_set("HYBRIDQA_ISA", forced, usable) if forced else usable[-1]


def checked_set(source: str, name: str, usable: Sequence[str]) -> str:
    if name not in usable:
        fault = "this CPU cannot run" if name in _KNOWN else "is unknown"
        raise InputError(f"{source} is {name!r}, which {fault}; use one of {', '.join(usable)}")
    return name


def exemption(instruction_set: str | None) -> str | None:
    """Why kernels on this set, or with None on a GPU, need no self-check."""
    if instruction_set in TESTED:
        return "the project's tests cover this instruction set"
    if os.environ.get("HYBRIDQA_SELF_CHECK") == "0":
        return "HYBRIDQA_SELF_CHECK=0 turns the self-check off"
    return None
