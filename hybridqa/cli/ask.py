"""`hybridqa ask` and `explain`."""

import json
import logging
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from hybridqa.base.display import printable
from hybridqa.base.errors import InputError
from hybridqa.base.files import read_text
from hybridqa.cli import options

_log = logging.getLogger(__name__)
_Context = Annotated[str | None, Option(metavar="TEXT", help="The text to ask about.")]
_ContextFile = Annotated[Path | None, Option(metavar="FILE", help="That text's file.")]


def ask(
    question: Annotated[
        str | None, Option(metavar="TEXT", help="What to ask. [default: prompt for questions]")
    ] = None,
    context: _Context = None,
    context_file: _ContextFile = None,
    models: options.Models = None,
    as_json: options.AsJson = False,
    top_k: Annotated[int, Option(metavar="N", min=1, help="How many answers, best first.")] = 1,
    distinct: Annotated[bool, Option("--distinct", help="Answers that do not overlap.")] = False,
    allow_no_answer: options.AllowNoAnswer = False,
    decoding: options.Decoding = "span",
    max_answer_len: options.MaxAnswerLen = 16,
    fast: options.Fast = None,
    device: options.AnsweringDevice = None,
) -> None:
    """Answer a question about a text, or one question after another."""
    text = _context(context, context_file)
    reader = options.load_reader(models, device, fast)
    answer = partial(
        reader.ask,
        top_k=top_k,
        max_answer_len=max_answer_len,
        decoding=decoding,
        no_answer=allow_no_answer,
        distinct=distinct,
    )
    if question is not None:
        _show(answer(question, text), as_json)
        return
    answer([], text)  # checks the text and the options before anything is typed
    refused = False
    for line in _typed_lines():
        try:
            _show(answer(line, text), as_json)
        except InputError as error:
            _log.error("Error: %s", error)
            refused = True
            if not sys.stdin.isatty():  # so that a pipe's answers stay in step with its questions
                print("null" if as_json else "", flush=True)
    if refused and not sys.stdin.isatty():
        raise Exit(2)


def explain(
    question: Annotated[str, Option(metavar="TEXT", help="What to ask.")],
    context: _Context = None,
    context_file: _ContextFile = None,
    models: Annotated[
        list[Path] | None,
        Option("--model", metavar="DIR", help="A run's --out folder. [default: bundled]"),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The picture: .png, .svg or .pdf.")] = Path(
        "explain.png"
    ),
    decoding: options.Decoding = "span",
    max_answer_len: options.MaxAnswerLen = 16,
    fast: options.Fast = None,
    device: options.AnsweringDevice = None,
) -> None:
    """Draw the attention, and the start and end probabilities, behind one answer."""
    from hybridqa.base.plots import check_picture
    from hybridqa.qa.analysis import attention, plots

    text = _context(context, context_file)
    check_picture(out)
    if models and len(models) > 1:
        raise InputError("explain draws one model's attention: give --model once")
    device = "cpu" if device is None else device  # a GPU would take longer to start
    reader = options.load_reader(models, device, fast, engine=False)
    found = attention.explain(
        reader, question, text, max_answer_len=max_answer_len, decoding=decoding
    )
    plots.draw_explanation(out, found)
    _show(found.answer, as_json=False)
    _log.info("Wrote %s", out)


def _context(text: str | None, file: Path | None) -> str:
    if (text is None) == (file is None):
        raise InputError("give either --context TEXT or --context-file FILE")
    return read_text(file) if file else text or ""


def _typed_lines() -> Iterator[str]:
    """Standard input's lines that are not blank, each after a prompt if a person is typing."""
    typing = sys.stdin.isatty()
    if typing:
        _log.info("Type a question. Ctrl-D ends.")
    while True:
        try:
            print("? " if typing else "", end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline()
        except KeyboardInterrupt:
            if not typing:
                raise
            line = ""
        except UnicodeDecodeError as error:
            raise InputError(f"the questions are not {error.encoding} text") from None
        if not line:
            print(end="\n" if typing else "", file=sys.stderr)
            return
        if line.strip():
            yield line.strip()


def _show(result: Any, as_json: bool) -> None:
    if as_json:
        text = json.dumps(result)
    elif isinstance(result, dict):
        text = result["answer"]
    else:
        text = "\n".join(f"{answer['score']:.4f}  {answer['answer']}" for answer in result)
    if not text and sys.stdout.isatty():  # where a blank line would look like a fault
        _log.info("No answer.")
    else:
        print(printable(text), flush=True)
