"""What defines a run. A field added later needs a default that keeps today's behaviour."""

import math
from dataclasses import dataclass

from hybridqa._errors import InputError
from hybridqa.models.config import PRESETS
from hybridqa.training.step import PRECISIONS

DEFAULT_EPOCHS = 10
FINAL_LR_SHARE = 0.01  # the paper's decay, from 1e-3 to 1e-5
FIXED_ON_RESUME = ("preset", "batch_size", "lr", "seed")


@dataclass(frozen=True)
class Settings:
    """The options of `hybridqa train`. The defaults are the paper's recipe."""

    train: str | None = None
    dev: str | None = None
    vectors: str | None = None
    preset: str = "small"
    epochs: int | None = None
    max_steps: int | None = None
    batch_size: int = 32
    lr: float = 1e-3
    seed: int = 0
    precision: str = "fp32"
    backend: str = "auto"
    device: str | None = None
    eval_every: int | None = None  # steps; the end of each epoch is scored anyway
    save_every: int = 500

    def __post_init__(self) -> None:
        for name in ("epochs", "max_steps", "batch_size", "eval_every", "save_every"):
            if (count := getattr(self, name)) is not None and not 1 <= count < 2**31:
                raise InputError(f"{flag(name)} must be from 1 to {2**31 - 1}, not {count}")
        if not 0 < self.lr < math.inf:
            raise InputError(f"--lr must be a finite number above 0, not {self.lr}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")
        for name, choices in (("preset", PRESETS), ("precision", PRECISIONS)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{flag(name)} must be one of {', '.join(choices)}, not {value!r}")

    def total_steps(self, steps_per_epoch: int) -> int:
        """The run ends at whichever of `epochs` and `max_steps` comes first."""
        if self.epochs is None:
            return self.max_steps or DEFAULT_EPOCHS * steps_per_epoch
        steps = self.epochs * steps_per_epoch
        return min(steps, self.max_steps or steps)

    def lr_at(self, steps_done: int, total_steps: int) -> float:
        """A cosine from `lr` at the first step to a hundredth of it at the last."""
        cosine = (1 + math.cos(math.pi * steps_done / max(total_steps - 1, 1))) / 2
        return self.lr * (FINAL_LR_SHARE + (1 - FINAL_LR_SHARE) * cosine)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
