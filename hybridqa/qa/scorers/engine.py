"""The native engine as a scorer. It reads windows in batches of like length, on all the cores."""

import os
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from hybridqa.base.errors import InputError
from hybridqa.qa.engine.plan import Weights
from hybridqa.qa.engine.wiring import compiled
from hybridqa.qa.engine.words import KnownWords
from hybridqa.qa.network.model import Model
from hybridqa.qa.scorers.scorer import NOT_FINITE, Scoring, Texts, batches_by_length

_BATCH_WORDS = 1200  # enough rows to share a step's weights, and few enough to stay in the cache


class EngineScorer:
    def __init__(self, model: Model, source: Path, int8: bool) -> None:
        """`source` is blamed for weights that do not fit."""
        programs = compiled(model.config, Weights(model.weights, source), int8)
        self._model, self._program = model, programs.network
        self._words = KnownWords(model.config, model.vectors, programs.words)
        self.longest_question = model.config.longest_question

    def model(self) -> Model:
        return self._model

    def prepare(self, texts: Texts) -> Scoring:
        if (most := self.longest_question) and any(len(x) > most for x in texts.questions):
            raise InputError(f"this model reads questions of at most {most} words")
        return partial(self._logits, texts, *self._words.find(texts.words))

    def _logits(
        self,
        texts: Texts,
        tables: dict[str, np.ndarray],
        rows: np.ndarray,
        check_stop: Callable[[], None],
    ) -> list[np.ndarray]:
        def read(group: list[int]) -> list[np.ndarray]:
            passages = [texts.passages[i] for i in group]
            questions = [texts.questions[i] for i in group]
            if (logits := self._program.run(tables, rows, passages, questions)) is None:
                raise InputError(NOT_FINITE)
            return logits

        if len(texts.passages) == 1:
            return read([0])
        threads = _threads()
        budget = min(_BATCH_WORDS, -(-sum(map(len, texts.passages)) // threads))
        groups, found = list(batches_by_length(texts, budget)), dict[int, np.ndarray]()
        with closing(_each(read, groups, threads)) as results:
            for group, logits in zip(groups, results, strict=True):
                check_stop()
                found.update(zip(group, logits, strict=True))
        return [found[i] for i in range(len(found))]


def _each(
    read: Callable[[list[int]], list[np.ndarray]], groups: list[list[int]], threads: int
) -> Generator[list[np.ndarray], None, None]:
    """The threads end with the call, so there is none for a fork to lose."""
    if threads == 1 or len(groups) < 2:
        yield from map(read, groups)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(threads, len(groups))) as pool:
        yield from pool.map(read, groups)


def _threads() -> int:
    """What torch would use, in a program that has it."""
    if get_num_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return get_num_threads()
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
