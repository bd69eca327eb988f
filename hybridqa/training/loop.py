"""The training loop. It knows a model only through `Task`, so that every model can share it."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

import torch
from torch import Tensor

from hybridqa._errors import DivergedError
from hybridqa.models.folder import save_weights
from hybridqa.training import checkpoint
from hybridqa.training.progress import ProgressBar
from hybridqa.training.run_folder import append_to_log
from hybridqa.training.settings import Settings
from hybridqa.training.signals import Stopped, StopRequests
from hybridqa.training.step import TrainingStep

_LOG_EVERY = 25  # steps between two reads of the losses, each of which waits for the device


class Task(Protocol):
    model: Any  # a module with `loss(batch)`, on its device
    steps_per_epoch: int
    dev_measure: str | None  # the dev score whose highest value marks the best weights

    def batches(self, epoch: int, skip: int) -> Iterator[Any]:
        """The same batches whenever it is asked, less the first `skip`."""

    def dev_scores(self, check_stop: Callable[[], None]) -> dict[str, float]:
        """Draws no random number, and calls `check_stop` now and then."""


class Loop:
    """Trains `task` into `folder`, from the checkpoint there if there is one."""

    def __init__(self, task: Task, settings: Settings, folder: Path) -> None:
        self.task, self.settings, self.folder = task, settings, folder
        self.total = settings.total_steps(task.steps_per_epoch)
        self.step = TrainingStep(task.model, precision=settings.precision, lr=settings.lr)
        self.path = folder / checkpoint.CHECKPOINT
        self.position = checkpoint.Position()
        if self.path.exists():
            self.position = checkpoint.restore(self.path, self.step)
        self._saved_step = self.position.step
        self._unread_losses: list[Tensor] = []
        self._bar = ProgressBar(self.position.step, self.total)

    def run(self) -> None:
        """Raises `Stopped` after saving on a signal, and `DivergedError` without saving."""
        with StopRequests() as stop, self._bar:
            try:
                if not self.path.exists():
                    self._save()
                self._score_and_save_if_due(stop)  # a signal may have cut the last scoring short
                self.task.model.train()
                for batch in self._remaining_batches():
                    stop.check()
                    self.step.set_lr(self.settings.lr_at(self.position.step, self.total))
                    self._unread_losses.append(self.step(batch))
                    self.position.step += 1
                    self._bar.advance()
                    if self.position.step % _LOG_EVERY == 0:
                        self._log_losses()
                    self._score_and_save_if_due(stop)
            except Stopped:
                self._save()
                raise

    def _remaining_batches(self) -> Iterator[Any]:
        while self.position.step < self.total:
            for batch in self.task.batches(*divmod(self.position.step, self.task.steps_per_epoch)):
                yield batch
                if self.position.step == self.total:
                    return

    def _score_and_save_if_due(self, stop: StopRequests) -> None:
        step = self.position.step
        periods = self.task.steps_per_epoch, self.settings.eval_every, self.total
        milestone = any(period and step % period == 0 for period in periods)
        if milestone and self.task.dev_measure and step != self.position.scored_step:
            self._score(self.task.dev_measure, stop)
            self._save()
        elif (milestone or step % self.settings.save_every == 0) and step != self._saved_step:
            self._save()

    def _score(self, measure: str, stop: StopRequests) -> None:
        self._log_losses()
        self._check_weights()
        self.task.model.eval()
        scores = self.task.dev_scores(stop.check)
        self.task.model.train()
        position = self.position
        position.scored_step = position.step
        if position.best_score is None or scores[measure] >= position.best_score:
            position.best_step, position.best_score = position.step, scores[measure]
        self._log([self._row(position.step) | scores])
        shown = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
        self._bar.say(f"step {position.step:,}, dev: {shown}")

    def _save(self) -> None:
        self._log_losses()
        self._check_weights()
        # The model first: a run killed between the two replays these steps and saves both again.
        if self.position.best_score is None or self.position.best_step == self.position.step:
            save_weights(self.folder, self.task.model)
        checkpoint.save(self.path, self.step, self.position)
        self._saved_step = self.position.step

    def _log_losses(self) -> None:
        if not self._unread_losses:
            return
        losses = torch.stack(self._unread_losses).tolist()
        self._unread_losses.clear()
        rows: list[dict[str, Any]] = []
        for step, loss in enumerate(losses, self.position.step - len(losses) + 1):
            if not math.isfinite(loss):
                self._log(rows)
                raise self._diverged(f"the loss at step {step} is {loss}")
            lr = self.settings.lr_at(step - 1, self.total)
            rows.append(self._row(step) | {"loss": loss, "lr": lr})
        self._log(rows)
        self._bar.show_loss(rows[-1]["step"], rows[-1]["epoch"], fmean(losses))

    def _row(self, step: int) -> dict[str, Any]:
        return {"step": step, "epoch": math.ceil(step / self.task.steps_per_epoch)}

    def _log(self, rows: list[dict[str, Any]]) -> None:
        self.position.log_bytes = append_to_log(self.folder, self.position.log_bytes, rows)

    def _check_weights(self) -> None:
        if not torch.stack([weight.isfinite().all() for weight in self.step.parameters]).all():
            raise self._diverged(f"the weights after step {self.position.step} are not finite")

    def _diverged(self, what: str) -> DivergedError:
        return DivergedError(
            f"{what}. {self.path} still holds step {self._saved_step}; "
            "try a new run with a lower --lr, or --precision fp32"
        )
