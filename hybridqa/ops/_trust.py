"""The self-check: a kernel is compared with the reference on this machine before its first use.

That applies to every GPU kernel, and to CPU code that the project's tests have never run.
`HYBRIDQA_SELF_CHECK=0` turns it off.
"""

import os
import platform

import torch

from hybridqa.ops import _cpu
from hybridqa.ops._probe import Subject, Verdict

_X86 = platform.machine().lower() in ("x86_64", "amd64")
TESTED_INSTRUCTION_SETS = ("portable", "avx2", "avx512") if _X86 else ()

_known: dict[Subject, dict[str, Verdict]] = {}


def obstacle(op: str, device: torch.device, dtype: torch.dtype) -> str | None:
    """Why `op`'s kernel is not to be trusted, or None."""
    if exemption(device):
        return None
    subject = subject_of(device, dtype)
    if op not in _known.get(subject, ()):
        examine(subject, op)
    verdict = _known[subject][op]
    if verdict.status == "passed":
        return None
    return (
        f"the {subject.dtype} kernel of {op} did not pass its self-check on {subject.device}: "
        f"{verdict.detail}; `hybridqa doctor` checks again"
    )


def exemption(device: torch.device) -> str | None:
    """Why the device's kernels need no check, or None."""
    if device.type == "cpu" and _cpu.instruction_set() in TESTED_INSTRUCTION_SETS:
        return "the project's tests cover this instruction set"
    if os.environ.get("HYBRIDQA_SELF_CHECK") == "0":
        return "HYBRIDQA_SELF_CHECK=0 turns the self-check off"
    return None


def subject_of(device: torch.device, dtype: torch.dtype) -> Subject:
    if device.type != "cpu":
        return Subject(str(device), str(dtype).removeprefix("torch."))
    return Subject(
        "cpu", "float64" if dtype == torch.float64 else "float32", _cpu.instruction_set()
    )


def examine(subject: Subject, op: str | None = None) -> dict[str, Verdict]:
    """With no `op`, checks every op again, whatever is cached."""
    from hybridqa.ops import _verdicts

    _known[subject] = _known.get(subject, {}) | _verdicts.of(subject, op)
    return _known[subject]
