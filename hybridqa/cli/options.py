"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Questions = Annotated[Path, Argument(metavar="FILE", help="Questions, as SQuAD 1.1 or 2.0 JSON.")]
Models = Annotated[
    list[Path] | None,
    Option("--model", metavar="DIR", help="A run's --out folder. Repeat it for an ensemble."),
]
Fast = Annotated[
    bool | None,
    Option(
        "--fast/--no-fast",
        help="Insist on the fused kernels, or on eager PyTorch. [default: fused where possible]",
        show_default=False,
    ),
]
Device = Annotated[
    str | None, Option(metavar="D", help="cpu, cuda or cuda:N. [default: a GPU if there is one]")
]
Decoding = Annotated[
    str,
    Option(
        metavar="RULE", help="span: the best start × end. argmax: each by itself, as the paper."
    ),
]
MaxAnswerLen = Annotated[int, Option(metavar="N", min=1, help="The longest span, in words.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def backend_of(fast: bool | None) -> str:
    return {None: "auto", True: "fast", False: "reference"}[fast]
