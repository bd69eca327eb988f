"""`hybridqa predict`, `evaluate` and `ask`."""

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hybridqa
from hybridqa import metrics
from hybridqa._errors import InputError
from hybridqa._files import read_text, write_json
from hybridqa.cli import options
from hybridqa.data.questions import QuestionFile, read_predictions, read_questions
from hybridqa.data.tally import summary

if TYPE_CHECKING:
    from hybridqa.reader import Reader

_log = logging.getLogger(__name__)


def predict(
    file: options.Questions,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the answers, as JSON.")],
    models: options.Models = None,
    decoding: options.Decoding = "span",
    max_answer_len: options.MaxAnswerLen = 16,
    fast: options.Fast = None,
    device: options.Device = None,
) -> None:
    """Answer every question in a file."""
    questions = read_questions(file)
    _check_output(out)
    predictions = _predict(_load(models, device, fast), questions, max_answer_len, decoding)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_json(out, predictions)
    _report(file, questions.tally.lines())
    _log.info("Wrote %s answers to %s", f"{len(predictions):,}", out)


def evaluate(
    file: options.Questions,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Answers to score, in place of a model's.")
    ] = None,
    models: options.Models = None,
    as_json: options.AsJson = False,
    decoding: options.Decoding = "span",
    max_answer_len: options.MaxAnswerLen = 16,
    fast: options.Fast = None,
    device: options.Device = None,
) -> None:
    """Score answers by exact match and F1."""
    if bool(predictions) == bool(models):
        raise InputError("give either --predictions FILE or --model DIR")
    questions = read_questions(file)
    gold = questions.gold_answers()
    if predictions:
        answers = read_predictions(predictions)
    else:
        answers = _predict(_load(models, device, fast), questions, max_answer_len, decoding)
    scores = metrics.score(gold, answers, squad2=questions.squad2)

    ids = {example.id: None for example in questions.examples}
    oddities = {
        "not scored, as no answers are given": [i for i in ids if i not in gold],
        "scored 0, as there is no prediction": [i for i in gold if i not in answers],
        "predictions for ids that are not in the file": [i for i in answers if i not in ids],
    }
    _report(file, questions.tally.lines() + [summary(*o) for o in oddities.items() if o[1]])
    rules = "2.0" if questions.squad2 else "1.1"
    if as_json:
        print(json.dumps(scores._asdict() | {"rules": rules}))
        return
    print(f"{scores.total:,} questions, by the SQuAD {rules} rules")
    print(f"official:      EM {scores.exact_match:.4f}  F1 {scores.f1:.4f}")
    print(
        f"first answer:  EM {scores.first_answer_exact_match:.4f}  F1 {scores.first_answer_f1:.4f}"
    )


def ask(
    question: Annotated[str, Option(metavar="TEXT", help="What to ask.")],
    context: Annotated[str | None, Option(metavar="TEXT", help="The text to ask about.")] = None,
    context_file: Annotated[Path | None, Option(metavar="FILE", help="That text's file.")] = None,
    models: options.Models = None,
    as_json: options.AsJson = False,
    top_k: Annotated[int, Option(metavar="N", min=1, help="How many answers, best first.")] = 1,
    decoding: options.Decoding = "span",
    max_answer_len: options.MaxAnswerLen = 16,
    fast: options.Fast = None,
    device: options.Device = None,
) -> None:
    """Answer one question about a text."""
    if (context is None) == (context_file is None):
        raise InputError("give either --context TEXT or --context-file FILE")
    text = read_text(context_file) if context_file else context or ""
    reader = _load(models, device, fast)
    result = reader(question, text, top_k=top_k, max_answer_len=max_answer_len, decoding=decoding)
    if as_json:
        print(json.dumps(result))
    elif top_k == 1:
        print(result["answer"])
    else:
        print("\n".join(f"{answer['score']:.4f}  {answer['answer']}" for answer in result))


def _load(models: list[Path] | None, device: str | None, fast: bool | None) -> "Reader":
    if not models:
        raise InputError("give --model DIR, the --out folder of a `hybridqa train` run")
    return hybridqa.Reader.load(models, device, options.backend_of(fast))


def _predict(
    reader: "Reader", questions: QuestionFile, max_answer_len: int, decoding: str
) -> dict[str, str]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    answers = reader._predict(questions, max_answer_len, decoding)
    if not console.is_terminal:
        return dict(answers)
    total = len(questions.examples)
    return dict(track(answers, "answering", total, console=console, transient=True))


def _check_output(out: Path) -> None:
    """Before the long work: `out` can be written, and replaces nothing but older predictions."""
    if out.is_dir():
        raise InputError(f"--out must be a file, but {out} is a folder")
    if out.is_file() and out.stat().st_size:
        try:
            read_predictions(out)
        except InputError:
            raise InputError(f"{out} exists and holds no predictions: pass another --out") from None
    existing = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK) or not (existing == out or existing.is_dir()):
        raise InputError(f"cannot write {out}: {existing} is read-only, or not a folder")


def _report(file: Path, lines: list[str]) -> None:
    for line in lines:
        _log.info("%s: %s", file, line)
