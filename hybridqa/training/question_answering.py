"""Trains the hybrid network on a question file: the work behind `hybridqa train`."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from hybridqa import metrics
from hybridqa._errors import InputError
from hybridqa.data.dataset import TrainingSet
from hybridqa.data.questions import QuestionFile, read_questions
from hybridqa.data.vectors import read_vectors
from hybridqa.models.batch import Batch
from hybridqa.models.config import PRESETS, NetworkConfig
from hybridqa.models.folder import WEIGHTS, read_description, save_description
from hybridqa.models.hybrid import HybridNetwork
from hybridqa.models.placement import choose_device, place
from hybridqa.reader import Reader, check_lengths
from hybridqa.training import run_folder
from hybridqa.training.checkpoint import CHECKPOINT, Position
from hybridqa.training.loop import Loop
from hybridqa.training.settings import Settings

_log = logging.getLogger(__name__)


def train(out: Path, *, resume: bool = False, **options: Any) -> Position:
    """`options` are fields of `Settings`. Nothing is written until every input has been read."""
    earlier = run_folder.earlier_run(out, resume)
    settings = run_folder.settings_for(earlier, options)
    begun = earlier and (out / CHECKPOINT).exists()  # its network stands, even if a preset changes
    config = read_description(out)[0] if begun else PRESETS[settings.preset]
    task = QuestionAnswering(settings, config)
    record = run_folder.Record(settings, task.digests())
    if earlier:
        run_folder.check_same_data(earlier, record)
    if not begun and (out / WEIGHTS).exists() and (out / run_folder.LOG).exists():
        raise InputError(f"{out} holds a trained model but no {CHECKPOINT} to resume from")
    with run_folder.locked(out):
        run_folder.earlier_run(out, resume)  # another run may have begun while the data was read
        loop = Loop(task, settings, out)
        done = loop.position.step
        if loop.total < done:
            raise InputError(f"the run is at step {done:,}, past the {loop.total:,} asked for")
        run_folder.write_record(out, record)
        if done == 0:
            save_description(out, task.model.config, task.vectors)
        for line in task.summary():
            _log.info("%s", line)
        if resume:
            start = f"resuming after step {done:,}" if earlier else "no run to resume; starting one"
            _log.info("%s: %s", out, start)
        if earlier and earlier.settings.total_steps(task.steps_per_epoch) != loop.total:
            _log.info("the learning rate now decays over %s steps", f"{loop.total:,}")
        loop.run()
    return loop.position


class QuestionAnswering:
    """The hybrid network and its data, as the loop's `Task`."""

    def __init__(self, settings: Settings, config: NetworkConfig) -> None:
        if settings.train is None or settings.vectors is None:
            raise InputError("a new run needs --train (SQuAD JSON) and --vectors (such as GloVe)")
        self.settings = settings
        self.device = choose_device(settings.device)
        self.train_file = read_questions(settings.train)
        self.dev_file = read_questions(settings.dev) if settings.dev else None
        self.dev_measure = "f1" if self.dev_file else None
        if self.dev_file:
            self.gold = self.dev_file.gold_answers()
            check_lengths(self.dev_file)
        self.vectors = read_vectors(settings.vectors)

        torch.manual_seed(settings.seed)
        config = replace(config, vector_size=self.vectors.size)
        self.model = place(HybridNetwork(config, settings.backend), self.device)

        self.data = TrainingSet(self.train_file.examples, self.vectors, self.device)
        if not len(self.data):
            reasons = "; ".join(self.train_file.tally.lines() + self.data.tally.lines())
            raise InputError(f"{settings.train} has no question to train on. {reasons}")
        self.steps_per_epoch = math.ceil(len(self.data) / settings.batch_size)

    def batches(self, epoch: int, skip: int) -> Iterator[Batch]:
        settings = self.settings
        return self.data.batches(settings.batch_size, seed=settings.seed, epoch=epoch, skip=skip)

    def dev_scores(self, check_stop: Callable[[], None]) -> dict[str, float]:
        assert self.dev_file is not None
        predictions = {}
        for question, answer in Reader([(self.model, self.vectors)])._predict(self.dev_file):
            predictions[question] = answer
            check_stop()
        scores = metrics.score(self.gold, predictions, squad2=self.dev_file.squad2)._asdict()
        del scores["total"], scores["missing"]
        return scores

    def digests(self) -> dict[str, str | None]:
        """Of what was read, not of the files' bytes, so that a moved or unzipped file will do."""
        vectors = hashlib.sha256("\n".join(self.vectors.words).encode())
        vectors.update(self.vectors.table.numpy().data)
        return {
            "train": _digest(self.train_file),
            "dev": _digest(self.dev_file) if self.dev_file else None,
            "vectors": vectors.hexdigest(),
        }

    def summary(self) -> Iterator[str]:
        train, words = self.train_file, self.data.words
        yield f"{train.path}: training on {len(self.data):,} of {len(train.examples):,} questions"
        yield from (f"  {line}" for line in train.tally.lines() + self.data.tally.lines())
        if dev := self.dev_file:
            yield f"{dev.path}: scoring {len(self.gold):,} of {len(dev.examples):,} questions"
            yield from (f"  {line}" for line in dev.tally.lines())
        known = sum(self.vectors.row(word) is not None for word in words)
        yield (
            f"{self.settings.vectors}: vectors of size {self.vectors.size} for {known:,} of the "
            f"{len(words):,} distinct training words"
        )
        yield (
            f"preset {self.settings.preset}: "
            f"{sum(weight.numel() for weight in self.model.parameters()):,} parameters, "
            f"on {self.device} in {self.settings.precision}, back end {self.settings.backend}"
        )


def _digest(file: QuestionFile) -> str:
    digest = hashlib.sha256()
    for example in file.examples:
        fields = example.context, example.question, example.answers, example.span
        digest.update(ascii(fields).encode())
    return digest.hexdigest()
