"""Fits and scores the rule that joins retrieval and reading.

python -m tools.search fit train-v1.1.json dev-v1.1.json --folder manuals/ --asked tuning.jsonl
python -m tools.search score train-v1.1.json dev-v1.1.json    # asks the dev questions
"""

import json
import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hybridqa.answering.choosing import ANSWER_WORDS
from hybridqa.answering.pipeline import Pipeline
from hybridqa.answering.scorers.loading import load_scorer
from hybridqa.base.files import write_json
from hybridqa.questions.files import Example, read_questions
from hybridqa.search import ranking, rule
from hybridqa.search.collection import Documents, index_of
from hybridqa.search.evaluation import RIGHT, evaluate, f1_of, holds_answer
from hybridqa.search.evidence import OF_A_PASSAGE, OF_AN_ANSWER
from hybridqa.search.retrieval import retrieve
from tools import run
from tools.held_out import EVERY, read_squad

_ANSWERED = 0.3  # of the unanswerable questions get an answer; fewer would cost many right ones
_Choice = tuple[np.ndarray, np.ndarray]  # each option's evidence, and which options are right


class _Folder(NamedTuple):
    documents: Documents
    examples: list[Example]


def articles_of(path: Path) -> dict[str, list[str]]:
    articles = read_squad(path)["data"]
    return {x["title"]: [each["context"] for each in x["paragraphs"]] for x in articles}


def _documents(articles: dict[str, list[str]]) -> Documents:
    return Documents.from_texts({name: "\n\n".join(x) for name, x in articles.items()})


def fit(
    train: Path,
    dev: Path,
    folder: Path | None = None,
    asked: Path | None = None,
    questions: int = 800,
    model: str = "bundled",
    out: Path = rule.FILE,
) -> None:
    """Fits on held-out articles of TRAIN, and with as much weight on the --asked about --folder."""
    pipeline, folders = Pipeline(load_scorer(model)), [_wikipedia(train, dev, questions)]
    if folder and asked:
        examples = read_questions(asked, needs_contexts=False).examples
        folders.append(_Folder(Documents(folder), examples))
    vectors, unweighted = pipeline.scorer.vectors, dict.fromkeys(OF_A_PASSAGE, 0.0)

    def passages(example: Example, documents: Documents) -> _Choice:
        found = retrieve(example.question, index_of(documents), vectors, weights=unweighted)
        return found.evidence, np.array([holds_answer(hit, example) for hit in found.hits], bool)

    weights = _weights([[passages(x, each.documents) for x in each.examples] for each in folders])
    retrieval = dict(zip(OF_A_PASSAGE, weights, strict=True))

    def spans(example: Example, documents: Documents) -> list[ranking.Candidate]:
        found = retrieve(example.question, index_of(documents), vectors, weights=retrieval)
        return ranking.candidates(pipeline, found, ranking.READ, ANSWER_WORDS)

    read = [[(x, spans(x, each.documents)) for x in each.examples] for each in folders]
    *weights, nothing = _weights([[_answers(*pair) for pair in each] for each in read])
    answer = dict(zip((*OF_A_PASSAGE, *OF_AN_ANSWER), weights, strict=True))
    fitted = rule.Rule(retrieval, answer, nothing, 0.0)
    unanswerable = (found for each in read for x, found in each if not x.answers)
    supports = [ranking.support(ranking.ranked(x, fitted), x) for x in unanswerable]
    least = float(np.quantile(supports, 1 - _ANSWERED)) if supports else 0.0
    write_json(out, fitted._replace(least_support=round(least, 4))._asdict())


def score(train: Path, dev: Path, questions: int | None = None, model: str = "bundled") -> None:
    """Asks all of DEV, or about --questions. A thousand take a minute or two."""
    file, documents = read_questions(dev), _documents(articles_of(train) | articles_of(dev))
    step = max(1, len(file.examples) // questions) if questions else 1
    file, pipeline = replace(file, examples=file.examples[::step]), Pipeline(load_scorer(model))
    print(json.dumps(evaluate(pipeline, file, documents, None, ANSWER_WORDS)))


def _wikipedia(train: Path, dev: Path, count: int) -> _Folder:
    """Every sixth held-out article is kept out of the folder, so its questions have no answers."""
    articles = articles_of(train)
    held = list(articles)[EVERY - 1 :: EVERY]
    contexts = {text: title in held[::6] for title in held for text in articles[title]}
    examples = [x for x in read_questions(train).examples if x.answers and x.context in contexts]
    examples = random.Random(0).sample(examples, min(count, len(examples)))
    present = {title: x for title, x in articles.items() if title not in held[::6]}
    examples = [replace(x, answers=()) if contexts[x.context] else x for x in examples]
    return _Folder(_documents(present | articles_of(dev)), examples)


def _answers(example: Example, found: list[ranking.Candidate]) -> _Choice:
    """The last option is that none of the others is right."""
    nothing = [0.0] * (len(OF_A_PASSAGE) + len(OF_AN_ANSWER)) + [1.0]
    fits = np.array([*(f1_of(example, x.answer["answer"]) for x in found), RIGHT - 0.1])
    return np.array([*([*x.evidence, 0.0] for x in found), nothing]), fits == fits.max()


def _weights(groups: list[list[_Choice]]) -> list[float]:
    """Those of the softmax that makes the right options likeliest. The groups weigh alike."""

    def padded(parts: Iterable[np.ndarray]) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(x) for x in parts], batch_first=True)

    groups = [[x for x in group if x[1].any()] for group in groups]
    choices = [x for group in groups for x in group]
    shares = torch.tensor([1 / len(group) / len(groups) for group in groups for _ in group])
    rows, right = (padded(side) for side in zip(*choices, strict=True))
    real = padded(np.ones_like(x) for _, x in choices)
    weights = rows.new_zeros(rows.shape[2], requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Any:
        optimizer.zero_grad()
        every, good = ((rows @ weights).where(x, -torch.inf).logsumexp(1) for x in (real, right))
        (value := ((every - good) * shares).sum() + 1e-4 * weights.square().sum()).backward()
        return value.detach()

    optimizer.step(loss)
    return [round(x, 3) for x in weights.tolist()]


if __name__ == "__main__":
    run(fit, score)
