"""`hybridqa predict` and `evaluate`."""

import json
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hybridqa.answering import evaluation, mistakes
from hybridqa.base.errors import InputError
from hybridqa.base.files import check_replaceable, check_writable, write_json
from hybridqa.base.progress import with_progress
from hybridqa.cli import options
from hybridqa.cli.search import open_documents
from hybridqa.questions.files import QuestionFile, read_predictions, read_questions

_log = logging.getLogger(__name__)
_SCORES = """\
{total:,} questions, by the SQuAD {rules} rules
official:      EM {exact_match:.4f}  F1 {f1:.4f}
first answer:  EM {first_answer_exact_match:.4f}  F1 {first_answer_f1:.4f}"""
_OF_A_SEARCH = {
    "answerable": (
        "answerable questions",
        {
            "right_at_1": "the first answer is right, with 50 F1 or more",
            "right_at_3": "one of three is",
            "passage_at_5": "the answer's passage is among the first five",
            "passage_read": "it is among those that are read",
            "false_nothings": "no answer is given",
        },
    ),
    "unanswerable": ("unanswerable questions", {"false_answers": "an answer is given"}),
    "sure": ("first answers that score over 0.5", {"right_when_sure": "are right"}),
}


def predict(
    file: options.Questions,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the answers, as JSON.")],
    force: Annotated[bool, Option("--force", help="Replace --out, whatever it holds.")] = False,
    columns: options.Columns = None,
    models: options.Models = None,
    allow_no_answer: options.AllowNoAnswer = None,
    decoding: options.Decoding = "span",
    max_answer_len: options.MaxAnswerLen = 16,
    fast: options.Fast = None,
    device: options.AnsweringDevice = None,
) -> None:
    """Answer every question in a file."""
    questions = read_questions(file, columns)
    questions.require_unique_ids()
    if force:
        check_writable(out)
    else:
        what, advice = "predictions for these questions", "pass another --out, or --force"
        check_replaceable(out, what, advice, partial(_holds_predictions, questions))
    pipeline = options.load_reader(models, device, fast)
    answers = pipeline.predict(questions, max_answer_len, decoding, allow_no_answer)
    predictions = dict(with_progress(answers, len(questions.examples), "answering"))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_json(out, predictions)
    questions.tally.warn(file)
    _log.info("Wrote %s answers to %s", f"{len(predictions):,}", out)


def evaluate(
    file: options.Questions,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Answers to score, in place of a model's.")
    ] = None,
    documents: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Search these for each answer; the rows need no context."),
    ] = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    columns: options.Columns = None,
    models: options.Models = None,
    errors: Annotated[
        Path | None,
        Option(metavar="FILE", help="List the wrong answers here: .csv, .tsv, .json or text."),
    ] = None,
    as_json: options.AsJson = False,
    allow_no_answer: options.AllowNoAnswer = None,
    decoding: options.Decoding = "span",
    max_answer_len: options.MaxAnswerLen = 16,
    fast: options.Fast = None,
    device: options.AnsweringDevice = None,
) -> None:
    """Score answers by exact match and F1, or a search of some documents."""
    if predictions and models:
        raise InputError("give either --predictions FILE or --model DIR, not both")
    if (include or exclude) and not documents:
        raise InputError("--include and --exclude choose among --documents, so give those")
    questions = read_questions(file, columns, needs_contexts=not documents)

    def answer() -> dict[str, str]:
        pipeline = options.load_reader(models, device, fast)
        answers = pipeline.predict(questions, max_answer_len, decoding, allow_no_answer)
        return dict(with_progress(answers, len(questions.examples), "answering"))

    if documents:
        from hybridqa.search import evaluation as of_search

        of_search.check_options(predictions, decoding, allow_no_answer)
        searched = open_documents(documents, include, exclude)
        reader = options.load_reader(models, device or "cpu", fast)
        found = of_search.evaluate(reader, questions, searched, errors, max_answer_len)
    else:
        found = evaluation.evaluate(questions, answer, predictions, errors, allow_no_answer)
    lines = [_SCORES.format(**found)]
    for half, name in (("HasAns", "answerable:"), ("NoAns", "unanswerable:")):
        if f"{half}_total" in found:
            exact, f1, total = (found[f"{half}_{key}"] for key in ("exact", "f1", "total"))
            lines.append(f"{name:<15}EM {exact:.4f}  F1 {f1:.4f}  of {total:,}")
    if documents:
        lines += _search_lines(found)
    if errors:
        lines += ["", *mistakes.breakdown_lines(found)]
    print(json.dumps(found) if as_json else "\n".join(lines))


def _search_lines(found: dict[str, Any]) -> Iterator[str]:
    for group, (title, shares) in _OF_A_SEARCH.items():
        if found[group]:
            yield f"\nOf {found[group]:,} {title}"
            yield from (f"  {found[key]:5.1f}%  {meaning}" for key, meaning in shares.items())


def _holds_predictions(questions: QuestionFile, path: Path) -> bool:
    try:
        return read_predictions(path).keys() <= {example.id for example in questions.examples}
    except InputError:
        return False
