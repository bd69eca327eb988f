"""Compares each kernel with the reference, in a process of its own.

A bad access spoils a CUDA context and an illegal instruction kills a process, so neither may
happen in the caller's.
"""

import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Literal, NamedTuple

import torch

SECONDS = 300.0  # for one process; on a GPU most of the time goes on compiling
# A hang costs the ops after it their turn, so the one whose blocks wait on each other is last.
ORDER = ("bidaf_attention", "additive_attention", "bigru", "self_matching", "gated_attention_gru")

_PROGRAM = "from hybridqa.ops import _probe; _probe.serve(sys.argv[1])"
_TAG = "hybridqa-probe:"  # libraries write to standard output too


class Subject(NamedTuple):
    device: str
    dtype: str
    instruction_set: str | None = None


class Verdict(NamedTuple):
    # "absent": the op has no kernel here. "busy": the check lacked memory, or could not start.
    status: Literal["passed", "absent", "wrong", "crashed", "timed out", "busy"]
    detail: str = ""
    error: float | None = None  # of the output or gradient that is nearest to its limit
    limit: float | None = None

    @property
    def failed(self) -> bool:
        return self.status not in ("passed", "absent")


def examine(subject: Subject, ops: Sequence[str] = ORDER) -> dict[str, Verdict]:
    verdicts: dict[str, Verdict] = {}
    while waiting := [op for op in ops if op not in verdicts]:
        verdicts |= _one_process(subject, waiting)
    return verdicts


def _one_process(subject: Subject, ops: list[str]) -> dict[str, Verdict]:
    """Verdicts for at least the first of `ops`. A crash leaves the rest to a new process."""
    program = f"import sys; sys.path[:] = sys.argv[2:]; {_PROGRAM}"
    command = [sys.executable or "", "-c", program, json.dumps([subject, ops]), *map(str, sys.path)]
    try:
        done = subprocess.run(
            command,
            env=os.environ | {"HYBRIDQA_SELF_CHECK": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired as timeout:
        late = Verdict("timed out", f"the check did not end within {SECONDS:g} seconds")
        return dict.fromkeys(ops, late) | (_reported(timeout.stdout or b"") or {})
    except OSError as error:
        return dict.fromkeys(ops, Verdict("busy", f"the check could not start ({error})"))

    verdicts = _reported(done.stdout)
    if verdicts is None:
        reason = f"the check could not start ({_ending(done)})"
        return dict.fromkeys(ops, Verdict("busy", reason))
    if (done.returncode or not verdicts) and len(verdicts) < len(ops):
        stopped = -done.returncode in (9, signal.SIGINT, signal.SIGTERM)  # not the kernel's doing
        verdicts[ops[len(verdicts)]] = Verdict("busy" if stopped else "crashed", _ending(done))
    return verdicts


def _reported(output: bytes) -> dict[str, Verdict] | None:
    """None if the process never reached its first op."""
    lines = output.decode(errors="replace").splitlines()
    reports = [json.loads(line.removeprefix(_TAG)) for line in lines if line.startswith(_TAG)]
    return {op: Verdict(*fields) for op, fields in reports[1:]} if reports else None


def _ending(done: subprocess.CompletedProcess[bytes]) -> str:
    if done.returncode < 0:
        return (
            f"its process ended on signal {-done.returncode}: {signal.strsignal(-done.returncode)}"
        )
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    errors = [line for line in lines if "Error" in line.partition(":")[0]] or lines
    return errors[-1] if errors else f"its process ended with status {done.returncode}"


def serve(request: str) -> None:
    """The other side of `_one_process`."""
    from hybridqa.ops import _cpu

    def report(message: object) -> None:
        print(f"\n{_TAG}{json.dumps(message)}", flush=True)

    fields, ops = json.loads(request)
    subject = Subject(*fields)
    warnings.simplefilter("ignore")
    torch.set_float32_matmul_precision("highest")
    torch.zeros(1, device=subject.device)
    report("ready")
    name = subject.instruction_set
    with _cpu.use_instruction_set(name) if name else nullcontext():
        for op in ops:
            try:
                report([op, _measure(subject, op)])
            except Exception as error:
                text = f"{type(error).__name__}: {' '.join(str(error).split())}"
                text = text if len(text) < 400 else f"{text[:200]} ... {text[-200:]}"
                short = isinstance(error, MemoryError) or any(
                    words in text for words in ("out of memory", "allocate memory", "ALLOC_FAILED")
                )
                report([op, Verdict("busy" if short else "crashed", text)])
                os._exit(0)  # the context may be spoilt


def _measure(subject: Subject, op: str) -> Verdict:
    from hybridqa.ops import _accuracy, _dispatch, _samples

    device, dtype = torch.device(subject.device), getattr(torch, subject.dtype)
    route = _dispatch.route(op, "auto", device, dtype)
    if route.engine == "reference":
        return Verdict("absent", route.obstacle or "")
    # A GPU compiles kernels for each width, and the default preset's will be wanted anyway.
    widths = _samples.PRESETS["small"] if device.type == "cuda" else _samples.ODD
    lengths = (70, 9, 0, 33, 1, 16, 17), (12, 35, 4, 0, 1, 30, 7)
    calls = [_samples.sample(op, widths, *lengths)]
    if device.type == "cuda" and op in ("bigru", "gated_attention_gru"):
        # Wide layers and large batches divide a recurrence in other ways.
        many = [5, 2, 0, 4, 1] * 30, [3, 19, 1, 0, 7] * 30
        calls.append(_samples.sample(op, _samples.PRESETS["paper"], *many))
    deviations = []
    for call in (sample.to(device, dtype) for sample in calls):
        expected = _accuracy.Expected(call)
        with _accuracy.without_cudnn():
            deviations += expected.deviations(call.results("auto"))
            deviations += expected.deviations({"output": call.run("auto")})  # saves nothing
    worst = max(deviations, key=lambda deviation: deviation.error / deviation.limit)
    return Verdict("passed" if worst.ok else "wrong", str(worst), worst.error, worst.limit)
