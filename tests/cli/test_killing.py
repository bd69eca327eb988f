"""Real processes, stopped by real signals."""

import random
import signal
import subprocess
import sys
import time

import pytest

from tests.helpers import DATA_FLAGS, contents, logged


def start(out, *flags):
    command = "-m", "hybridqa", "train", "--fast", "--device", "cpu", "--batch-size", "4"
    arguments = [sys.executable, *command, *DATA_FLAGS, "--out", out, *flags]
    return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)


def wait_for_log(process, out, size):
    log = out / "metrics.jsonl"
    while process.poll() is None and not (log.exists() and log.stat().st_size > size):
        time.sleep(0.02)


def test_sigterm_saves_and_says_how_to_go_on(tmp_path):
    process = start(tmp_path, "--epochs", "100000")
    wait_for_log(process, tmp_path, 0)
    process.terminate()
    err = process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    assert "hybridqa train --resume --out" in err
    assert "Traceback" not in err
    assert len(logged(tmp_path, "loss")) >= 12


@pytest.mark.slow
def test_sigkill_at_random_moments_changes_no_bit(tmp_path):
    flags = "--max-steps", "150", "--save-every", "1", "--resume"  # so most of the time is saving
    whole, parts, draw = tmp_path / "whole", tmp_path / "parts", random.Random(0)
    start(whole, *flags).communicate()
    for size in range(0, 10_000, 2000):
        process = start(parts, *flags)
        wait_for_log(process, parts, size)
        time.sleep(draw.uniform(0, 0.1))
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    start(parts, *flags).communicate()
    assert len(logged(parts, "loss")) == 150
    assert contents(parts) == contents(whole)
