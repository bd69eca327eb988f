"""The stages of gpu_check.py that are more than one command. Each exits 1 if it finds a fault."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TRAINING_STEPS = 100
SANITIZER_SECONDS = 100
# The gated GRU's blocks wait for each other, which a sanitizer may slow without bound.
SANITIZER_GROUPS = ("bigru,additive_attention,self_matching,bidaf_attention", "gated_attention_gru")
# Parts of the names of torch's and cuBLAS's kernels, whose shared memory is not ours to judge.
FOREIGN_KERNELS = ("6native", "nvjet", "cutlass", "cublas", "gemm", "gemv")


def built(device: str) -> bool:
    """A failed CUDA build is only a warning to setup.py."""
    modules = ["_cpu_kernels", "_cuda_kernels"] if device == "cuda" else ["_cpu_kernels"]
    found = {name: any(Path("hybridqa").glob(f"{name}.*.so")) for name in modules}
    for name, exists in found.items():
        print(f"hybridqa.{name}: {'built' if exists else 'NOT BUILT'}")
    return all(found.values())


def small_case(ops: str) -> bool:
    """Both passes of each op, with no reference: what runs under the sanitizer."""
    import torch

    from hybridqa.ops._samples import ODD, PRESETS, sample

    kinds = (ODD, torch.bfloat16), (ODD, torch.float32), (PRESETS["small"], torch.bfloat16)
    for op in ops.split(","):
        # Past one tile, and the last example full, so that an overrun leaves the allocation.
        lengths = (3, 0, 4) if "gru" in op else (3, 0, 66)
        for widths, dtype in kinds:
            sample(op, widths, lengths, (0, 2, 33)).to("cuda", dtype).results("fast")
            torch.cuda.synchronize()
        print(f"ran {op}")
    return True


def sanitize() -> bool:
    beside_nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent
    name = "compute-sanitizer"
    if not (sanitizer := shutil.which(name) or shutil.which(name, path=beside_nvcc)):
        print(f"{name} is neither on PATH nor beside nvcc")
        return False
    common = ["--error-exitcode", "1", "--print-limit", "10", "--launch-timeout", "0"]
    exclusions = [x for part in FOREIGN_KERNELS for x in ("--kernel-name-exclude", f"kns={part}")]
    tools = {"memcheck": ["--report-api-errors", "no"], "racecheck": exclusions}
    # Without torch's cache each tensor is an allocation of its own, whose bounds are checked.
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"

    def examine(ops: str) -> bool:
        case = [sys.executable, __file__, "small_case", ops]
        if not _run(f"without a sanitizer, to compile: {ops}", case):
            return False

        def under(tool: str) -> bool:
            command = [sanitizer, "--tool", tool, *common, *tools[tool], *case]
            return _run(f"{tool}: {ops}", command, SANITIZER_SECONDS)

        with ThreadPoolExecutor() as pool:
            return all(list(pool.map(under, tools)))

    with ThreadPoolExecutor() as pool:
        return all(list(pool.map(examine, SANITIZER_GROUPS)))


def train(device: str) -> bool:
    """Both paths learn alike in bfloat16, and a step never waits for the device."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        from hybridqa.data.sample import write_sample

        sample = write_sample(folder)

        def losses(path: str) -> list[float]:
            out = Path(folder) / path
            command = [sys.executable, "-m", "hybridqa", "train", f"--{path}", "--out", str(out)]
            command += [f"--{name}={file}" for name, file in sample._asdict().items()]
            command += [f"--max-steps={TRAINING_STEPS}", "--precision=bf16", f"--device={device}"]
            if not _run(f"train --{path}", command):
                return []
            rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
            return [row["loss"] for row in rows if "loss" in row]

        alike = learn_alike(*pool.map(losses, ("fast", "no-fast")))
    return (device != "cuda" or _steps_never_wait()) and alike


def learn_alike(fast: list[float], eager: list[float]) -> bool:
    if not len(fast) == len(eager) == TRAINING_STEPS:
        print(f"FAILED: --fast logged {len(fast)} steps and --no-fast {len(eager)}")
        return False
    last = [statistics.fmean(losses[-10:]) for losses in (fast, eager)]
    print(f"First loss: {fast[0]:.4f} fused, {eager[0]:.4f} eager")
    print(f"Mean of the last ten: {last[0]:.4f} fused, {last[1]:.4f} eager")
    verdicts = {
        "every loss is finite": all(map(math.isfinite, fast + eager)),
        "the first losses agree within 1%": math.isclose(fast[0], eager[0], rel_tol=0.01),
        "the last losses agree within 10%": math.isclose(*last, rel_tol=0.1),
        "both fall by a tenth": max(last) < 0.9 * eager[0],
    }
    for text, holds in verdicts.items():
        print(f"{'ok' if holds else 'FAILED'}: {text}")
    return all(verdicts.values())


def _steps_never_wait() -> bool:
    import torch

    from hybridqa.data.synthetic import random_batch
    from hybridqa.models.config import PRESETS
    from hybridqa.models.hybrid import HybridNetwork
    from hybridqa.training.step import TrainingStep

    def never_waits(precision: str) -> bool:
        try:
            network = HybridNetwork(PRESETS["small"], "fast").cuda()
            step = TrainingStep(network, precision=precision)
            step(random_batch(32, 40, 9, ragged=True).to("cuda"))
            torch.cuda.set_sync_debug_mode("error")
            step.set_lr(5e-4)
            for seed in range(3):  # a new shape, and then a known one
                step(random_batch(32, 57, 14, ragged=True, seed=seed).to("cuda"))
        except Exception:
            print(f"{traceback.format_exc(limit=-6)}FAILED: a {precision} step without waiting")
            return False
        finally:
            torch.cuda.set_sync_debug_mode("default")
        print(f"ok: a {precision} step never waits for the device")
        return True

    os.environ["HYBRIDQA_SELF_CHECK"] = "0"  # the command above has been through it
    verdicts = [never_waits(precision) for precision in ("bf16", "fp32", "fp16")]
    return all(verdicts)


def _run(title: str, command: list[str], seconds: float | None = None) -> bool:
    start = time.monotonic()
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=seconds
        )
        status, output = "FAILED" if done.returncode else "ok", done.stdout
    except subprocess.TimeoutExpired as timeout:
        status, output = "TIMED OUT", timeout.stdout or b""
    lines = output.decode(errors="replace").splitlines()
    if status == "ok":
        lines = lines[-1:]
    elif len(lines) > 80:
        lines = [*lines[:50], "...", *lines[-30:]]
    heading = f"{status}: {title} ({time.monotonic() - start:.0f} s)"
    print("\n    ".join([heading, *lines]) + "\n", end="", flush=True)
    return status == "ok"


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (built, small_case, sanitize, train)}
    sys.exit(0 if stages[sys.argv[1]](*sys.argv[2:]) else 1)
