"""The self-check: a kernel is compared with the reference on this machine before its first use.

That applies to every GPU kernel as it is about to be launched, and to CPU code that the project's
tests have never run. `HYBRIDQA_SELF_CHECK=0` turns it off.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from hybridqa.base import instruction_sets
from hybridqa.ops import cpu
from hybridqa.ops.library import OPS
from hybridqa.ops.self_check import verdicts
from hybridqa.ops.self_check.terms import Subject, Trial, Verdict

UNTRIED = "its self-check is still to come"  # only while `gathering`

_known: dict[Subject, dict[Trial, Verdict]] = {}
_gathered: ContextVar[dict[Subject, set[Trial]] | None] = ContextVar("gathered", default=None)


def obstacle(trial: Trial, device: torch.device, dtype: torch.dtype) -> str | None:
    """Why a kernel is not to be trusted, or None."""
    if exemption(device):
        return None
    subject = subject_of(device, dtype)
    if (verdict := _verdict(subject, trial)) is None:
        if (gathered := _gathered.get()) is not None:
            gathered.setdefault(subject, set()).add(trial)
            return UNTRIED
        # A CPU has nothing to compile, so one process may as well try every op.
        verdict = examine(subject, [trial] if device.type != "cpu" else map(Trial, OPS))[trial]
    if verdict.status == "passed":
        return None
    return (
        f"the {subject.dtype} kernel of {trial.op} did not pass its self-check on "
        f"{subject.device}: {verdict.detail}; `hybridqa doctor` checks again"
    )


@contextmanager
def gathering() -> Iterator[None]:
    """Within this the reference stands in for untried kernels. Then all are tried side by side."""
    gathered: dict[Subject, set[Trial]] = {}
    token = _gathered.set(gathered)
    try:
        yield
    finally:
        _gathered.reset(token)
    if gathered:
        with ThreadPoolExecutor() as pool:
            list(pool.map(examine, gathered, gathered.values()))


def exemption(device: torch.device) -> str | None:
    """Why the device's kernels need no check, or None."""
    return instruction_sets.exemption(cpu.instruction_set() if device.type == "cpu" else None)


def cpu_is_tested() -> bool:
    """The CPU kernels that are not public ops have no self-check, and run only where this holds."""
    return not cpu.obstacle() and exemption(torch.device("cpu")) is not None


def subject_of(device: torch.device, dtype: torch.dtype) -> Subject:
    if device.type == "cpu":
        name = "float64" if dtype == torch.float64 else "float32"
        return Subject("cpu", name, cpu.instruction_set())
    tf32 = dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return Subject(str(device), str(dtype).removeprefix("torch."), tf32=tf32)


def examine(subject: Subject, trials: Iterable[Trial], anew: bool = False) -> dict[Trial, Verdict]:
    """Verdicts that include those of `trials`. `anew` checks again what is cached."""
    earlier = {} if anew else _known.get(subject, {})
    _known[subject] = earlier | verdicts.of(subject, list(trials), anew)
    return _known[subject]


def _verdict(subject: Subject, trial: Trial) -> Verdict | None:
    if subject not in _known:
        examine(subject, ())
    known = _known[subject]
    if trial not in known and not trial.launch.backward:  # a trial with gradients also runs without
        wider = known.get(trial._replace(launch=trial.launch._replace(backward=True)))
        if wider and wider.status == "passed":
            known[trial] = wider
    return known.get(trial)
