"""Compares one kernel with the reference, in this process."""

from collections.abc import Sequence

import torch

from hybridqa.ops import gpu
from hybridqa.ops.library import OPS
from hybridqa.ops.samples import FULL_FORM, ODD, Form, sample
from hybridqa.ops.self_check.accuracy import Expected, without_cudnn
from hybridqa.ops.self_check.terms import (
    FORM_NAMES,
    WIDTH_NAMES,
    Launch,
    Subject,
    Trial,
    Verdict,
    in_form,
)

# Past one tile on each side, with empty and one-word examples.
_LENGTHS = (70, 9, 0, 33, 1, 16, 17), (12, 35, 4, 0, 1, 30, 7)
_LARGE_BATCH = [9, 2, 0, 4, 1] * 30, [3, 35, 1, 0, 7] * 30
_MANY_KEYS = (18, 3, 0, 1), (300, 35, 4, 0)  # on a GPU the decoder's softmax takes 256 at a time
_LACKS_MEMORY = ("out of memory", "allocate memory", "ALLOC_FAILED")


def measure(subject: Subject, trial: Trial) -> Verdict:
    try:
        # The caller may be autograd's own thread, recomputing a checkpointed layer.
        with torch.autograd.set_multithreading_enabled(False):
            verdict = _measure(subject, trial)
            if subject.instruction_set and (launch := _other_way(trial)):
                other = _measure(subject, trial._replace(launch=launch))
                return other if other.failed else verdict
            return verdict
    except Exception as error:
        text = f"{type(error).__name__}: {' '.join(str(error).split())}"
        text = text if len(text) < 400 else f"{text[:200]} ... {text[-200:]}"
        short = isinstance(error, MemoryError) or any(words in text for words in _LACKS_MEMORY)
        return Verdict("busy" if short else "crashed", text)


def _other_way(trial: Trial) -> Launch | None:
    """A CPU's one trial stands for both directions, and for a decoder with and without options."""
    fields = OPS[trial.op].inputs._fields
    if "reverse" in fields:
        return trial.launch._replace(reverse=True)
    return in_form(trial.launch, FULL_FORM) if "after" in fields else None


def _measure(subject: Subject, trial: Trial) -> Verdict:
    (op, launch), device, dtype = trial, torch.device(subject.device), getattr(torch, subject.dtype)
    # One kernel alone, so that no other takes the blame or gives it.
    alone = ["cpu"] if device.type == "cpu" else ["triton+cudnn", "triton", "cuda"]
    engine = next(engine for engine in alone if engine in OPS[op].engines)
    if engine == "cuda" and (obstacle := gpu.card_obstacle(device) or gpu.cell_obstacle()):
        return Verdict("absent", obstacle)
    if "triton" in engine and (obstacle := gpu.triton_obstacle(device, dtype)):
        return Verdict("absent", obstacle)
    given = {name: width for name in WIDTH_NAMES if (width := getattr(launch, name))}
    lengths: tuple[Sequence[int], Sequence[int]] = _LARGE_BATCH if launch.large_batch else _LENGTHS
    if "keys" in OPS[op].inputs._fields and device.type != "cpu":
        lengths = _MANY_KEYS
    form = Form(**{name: getattr(launch, name) for name in FORM_NAMES}, resumed=True, biased=True)
    call = sample(op, ODD._replace(**given), *lengths, reverse=launch.reverse, form=form)
    call = call.to(device, dtype).lengths_to(device)
    expected = Expected(call)
    if subject.tf32:
        expected.allow_tf32()
    with without_cudnn():
        deviations = expected.deviations(call.outputs(lambda x: x.run_engine(engine)))  # none saved
        if launch.backward:
            deviations += expected.deviations(call.results(lambda x: x.run_engine(engine)))
    worst = max(deviations, key=lambda deviation: deviation.error / deviation.limit)
    return Verdict("passed" if worst.ok else "wrong", str(worst), worst.error, worst.limit)
