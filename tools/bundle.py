"""Makes a run the package's model: its weights, and the name and checksum of its vectors.

python -m tools.bundle runs/best sentence-transformers/all-MiniLM-L6-v2 --held-out held-out-2.json
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

import tools
from hybridqa.answering.choosing import Options, answers_of
from hybridqa.answering.pipeline import Pipeline
from hybridqa.answering.reading import Readings, queries_of
from hybridqa.answering.scorers.loading import load_scorer
from hybridqa.answering.scorers.network import load_model
from hybridqa.base.errors import InputError
from hybridqa.model.store import BUNDLED, save_pinned
from hybridqa.questions import metrics
from hybridqa.questions.files import Example, read_questions
from hybridqa.text.hub_tables import pin_of, read_pinned

_MOST_BYTES = 8_000_000
_BLUR = 0.25  # of a logit: the best threshold of a few thousand questions is mostly luck
# Of the answerable questions, at most. Most that people ask of a text do have an answer there.
_DECLINED = 0.18


def bundle(
    run: Path,
    name: str,
    out: Path = BUNDLED,
    held_out: Path | None = None,
    original: Path | None = None,
) -> None:
    """NAME is the hub model that the run's vectors came from.

    --held-out chooses the no-answer logit. If it is reworded, --original has it as written.
    """
    network, learned = load_model(run)
    if (size := sum(weight.nbytes for weight in network.parameters())) > _MOST_BYTES:
        raise InputError(f"{run} has {size:,} bytes of weights; the limit is {_MOST_BYTES:,}")
    pinned = read_pinned(pin := pin_of(name))
    if pinned.index() != learned.index() or not np.allclose(pinned.table, learned.table, 0, 1e-5):
        raise InputError(f"{run} was not trained on the vectors of hf:{name}")
    config = network.config
    if held_out:
        logit = chosen_logit(Pipeline(load_scorer(run)), held_out, original)
        config = replace(config, no_answer_logit=logit)
    out.mkdir(exist_ok=True)
    weights = {name: x.detach().numpy() for name, x in network.named_parameters()}
    save_pinned(out, config, weights, pin)


def chosen_logit(pipeline: Pipeline, held_out: Path, original: Path | None = None) -> float:
    """That of the best F1, were half of the questions unanswerable, unless it declines too many.

    Those are counted on the `original` questions, if given: rewording leaves a model less sure.
    """
    examples = read_questions(held_out).examples
    answerable = np.array([bool(x.answers) for x in examples])
    if answerable.all() or not answerable.any():
        raise InputError(f"{held_out} needs both answerable and unanswerable questions")
    margins, fits = _margins(pipeline, examples)
    levels = np.linspace(margins.min(), margins.max(), 400)
    answered = (1 + np.tanh((margins - levels[:, None]) / _BLUR / 2)) / 2
    right, declined = (answered * fits)[:, answerable], 1 - answered[:, ~answerable]
    f1 = (right.mean(axis=1) + declined.mean(axis=1)) / 2
    fair = margins[answerable]
    if original:
        fair, _ = _margins(pipeline, [x for x in read_questions(original).examples if x.answers])
    return round(float(min(levels[f1.argmax()], np.quantile(fair, _DECLINED))), 2)


def _margins(pipeline: Pipeline, examples: list[Example]) -> tuple[np.ndarray, np.ndarray]:
    """The logit below which each question gets its best span, and that span's F1 from 0 to 1."""
    level, rows = pipeline.scorer.no_answer_logit, []
    if level is None:
        raise InputError("the model has no no-answer score")
    queries = list(queries_of((x.question, x.context) for x in examples))
    for example, reading in zip(examples, Readings(pipeline.scorer, queries), strict=True):
        (span,) = answers_of(reading, Options())
        fit = metrics.score({"": example.answers or ()}, {"": span["answer"]}, squad2=True).f1
        rows.append((level + math.log(span["score"] / reading.absent), fit / 100))
    margins, fits = np.array(rows).T
    return margins, fits


if __name__ == "__main__":
    tools.run(bundle)
