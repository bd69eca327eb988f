"""The table of configurations in docs/results.md, from the records in docs/results.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

BEGIN = "<!-- `python -m tools.results` writes from here. -->\n"
END = "<!-- Its part ends here. -->\n"


class Row(NamedTuple):
    first_answer: tuple[float, float] | None = None  # the paper's F1 and EM on dev
    official: tuple[float, float] | None = None  # and on the test set


ROWS = {
    "baseline": Row((40, 29)),
    "self-matching": Row((54, 38)),
    "pointer": Row((57, 41)),
    "gated": Row((65, 50)),
    "small": Row((65.9, 51.0), (72.1, 61.9)),
    "coattention": Row((64.7, 49.6)),
    "bidaf-first": Row((65.1, 49.4)),
    "both-first": Row((57.0, 42.1)),
    "multi-head": Row(),
    "transformer": Row(),
    "best": Row(),
}
_HEADER = (
    *("Preset", "First answer", "The paper's", "Official", "The paper's"),
    *("Parameters", "Epochs", "Seed", "Step", "Time"),
)


def publish(page: Path, records: dict[str, Any]) -> None:
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    text = "".join(line + "\n" for line in _lines(records["runs"], records["speed"]))
    page.write_text(before + BEGIN + text + rest[rest.index(END) :], encoding="utf-8")


def _lines(runs: dict[str, Any], speed: dict[str, Any] | None) -> Iterator[str]:
    finished = [name for name in ROWS if name in runs]
    yield _row(*_HEADER)
    yield _row(*["---"] * len(_HEADER))
    for name in finished:
        run, published = runs[name], ROWS[name]
        first = run["argmax"]["first_answer_f1"], run["argmax"]["first_answer_exact_match"]
        official = run["span"]["f1"], run["span"]["exact_match"]
        step = speed and speed["milliseconds"].get(name)
        times = (f"{step} ms", f"{step * run['steps'] / 60_000:.0f} min") if step else ("", "")
        scores = _ours(first), _theirs(published.first_answer), _ours(official)
        budget = f"{run['parameters']:,}", run["epochs"], run["seed"]
        yield _row(f"`{name}`", *scores, _theirs(published.official), *budget, *times)
    yield ""
    yield f"Trained on: {'; '.join(sorted({runs[name]['hardware'] for name in finished}))}."
    if speed:
        yield f"Timed on: {speed['hardware']}, {speed['threads']} threads."
    if waiting := [f"`{name}`" for name in ROWS if name not in runs]:
        yield f"No finished run: {', '.join(waiting)}."
    if swapped := list(_disagreements(runs)):
        yield f"By first-answer F1, our order differs from the paper's: {'; '.join(swapped)}."


def _disagreements(runs: dict[str, Any]) -> Iterator[str]:
    theirs = {name: row.first_answer for name, row in ROWS.items() if row.first_answer}
    ours = {name: runs[name]["argmax"]["first_answer_f1"] for name in theirs.keys() & runs}
    ranked = sorted(ours, key=theirs.__getitem__)
    for place, name in enumerate(ranked, 1):
        if beaten := [f"`{other}`" for other in ranked[place:] if ours[name] > ours[other]]:
            yield f"`{name}` beats {', '.join(beaten)}"


def _ours(scores: tuple[float, float]) -> str:
    return f"{scores[0]:.1f} / {scores[1]:.1f}"


def _theirs(scores: tuple[float, float] | None) -> str:
    return f"{scores[0]} / {scores[1]}" if scores else ""


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"
