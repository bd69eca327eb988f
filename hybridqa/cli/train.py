"""`hybridqa train`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from hybridqa.cli.options import Device, Fast, backend_of


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


# An option left out is None, not its default, so that a resumed run keeps its own value.
def train(
    train: Annotated[str | None, _option("FILE", "Training questions, as SQuAD JSON.")] = None,
    dev: Annotated[str | None, _option("FILE", "Questions that choose the best weights.")] = None,
    vectors: Annotated[str | None, _option("FILE", "Word vectors, such as GloVe's.")] = None,
    out: Annotated[Path, _option("DIR", "The run's folder, which is also its model.")] = Path(
        "runs/model"
    ),
    fast: Fast = None,
    preset: Annotated[str | None, _option("NAME", "small or paper. [default: small]")] = None,
    epochs: Annotated[int | None, _option("N", "[default: 10, without --max-steps]")] = None,
    max_steps: Annotated[int | None, _option("N", "End after this many steps.")] = None,
    batch_size: Annotated[int | None, _option("N", "[default: 32]")] = None,
    lr: Annotated[float | None, _option("X", "The first learning rate. [default: 0.001]")] = None,
    precision: Annotated[str | None, _option("P", "fp32, bf16 or fp16. [default: fp32]")] = None,
    seed: Annotated[int | None, _option("N", "[default: 0]")] = None,
    device: Device = None,
    eval_every: Annotated[int | None, _option("N", "Also score --dev every N steps.")] = None,
    save_every: Annotated[int | None, _option("N", "Steps between saves. [default: 500]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
) -> None:
    """Train a model on a file of questions."""
    from hybridqa.training import question_answering
    from hybridqa.training.signals import Stopped

    options: dict[str, Any] = {
        "train": train,
        "dev": dev,
        "vectors": vectors,
        "backend": None if fast is None else backend_of(fast),
        "preset": preset,
        "epochs": epochs,
        "max_steps": max_steps,
        "batch_size": batch_size,
        "lr": lr,
        "precision": precision,
        "seed": seed,
        "device": device,
        "eval_every": eval_every,
        "save_every": save_every,
    }
    given = {name: value for name, value in options.items() if value is not None}
    try:
        position = question_answering.train(out, resume=resume, **given)
    except Stopped as stop:
        again = f"hybridqa train --resume --out {shlex.quote(str(out))}"
        typer.echo(f"Saved after {stop}. Go on with: {again}", err=True)
        raise typer.Exit(128 + stop.signal_number) from None
    best = ""
    if position.best_score is not None:
        best = f" (step {position.best_step:,}, dev F1 {position.best_score:.2f})"
    print(f"Trained for {position.step:,} steps. The model is in {out}{best}.")
