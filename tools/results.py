"""Runs the paper's configurations at one budget, and writes their table in docs/results.md.

python -m tools.results run small gated    # trains or resumes each, scores it, records it
python -m tools.results run                # every row that has no record yet
python -m tools.results time               # times a step of each, on an idle machine
"""

import argparse
import json
import logging
import statistics
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from hybridqa.base import downloads
from hybridqa.base.devices import choose_device
from hybridqa.base.errors import InputError
from hybridqa.base.files import write_json
from hybridqa.ops import dispatch, machine
from hybridqa.qa.decoding import RULES
from hybridqa.qa.network.config import PRESETS
from hybridqa.qa.network.hybrid import HybridNetwork
from hybridqa.qa.pipeline import Pipeline
from hybridqa.qa.questions import metrics
from hybridqa.qa.questions.files import read_questions
from hybridqa.qa.scorers.loading import load_scorer
from hybridqa.qa.stored_network import load_model
from hybridqa.qa.train.dataset import TrainingSet
from hybridqa.qa.train.objective import objective
from hybridqa.qa.train.settings import ReaderSettings
from hybridqa.qa.train.task import train
from hybridqa.text.vectors import read_vectors
from hybridqa.training.step import TrainingStep
from tools.results_table import ROWS, publish

_ROOT = Path(__file__).resolve().parent.parent
_FILES = {"train": downloads.SQUAD_TRAIN, "dev": downloads.SQUAD_DEV, "vectors": downloads.GLOVE}
_BATCHES, _ROUNDS = 8, 3


def run(name: str, options: argparse.Namespace) -> dict[str, Any]:
    """The run never sees the dev set, so its last weights are the ones scored."""
    folder, budget = options.runs / name, {"epochs": options.epochs, "seed": options.seed}
    dev = read_questions(_file("dev", options))
    files = {"train": _file("train", options)}
    if options.vectors or "vectors" not in ReaderSettings.defaults_for({"preset": name}):
        files["vectors"] = _file("vectors", options)
    position = train(folder, resume=True, preset=name, backend="fast", **files, **budget)
    reader, scores = Pipeline(load_scorer(folder)), {}
    for rule in RULES:
        found = metrics.score(dev.gold_answers(), dict(reader.predict(dev, decoding=rule)))
        scores[rule] = {key: round(getattr(found, key), 4) for key in found._fields[:4]}
    parameters = sum(weight.numel() for weight in load_model(folder)[0].parameters())
    facts = {"steps": position.step, "parameters": parameters, "hardware": _hardware()}
    return budget | facts | scores


def step_times(names: list[str], options: argparse.Namespace) -> dict[str, Any]:
    """The configurations take turns on each batch, since a shared machine's speed drifts.

    A preset with a recipe of its own takes other steps than these, so it gets no time.
    """
    names = [name for name in names if not ReaderSettings.defaults_for({"preset": name})]
    device, examples = (
        choose_device(None, dispatch.no_gain),
        read_questions(_file("train", options)).examples,
    )
    sample = examples[:: max(1, len(examples) // 3200)]
    data = TrainingSet(sample, read_vectors(_file("vectors", options)), device)
    batches = sorted(data.batches(32, seed=0, epoch=0), key=lambda batch: batch.passage.shape[1])
    stride = max(1, len(batches) // _BATCHES)
    batches = list(islice(batches[stride // 2 :: stride], _BATCHES))
    configs = {name: replace(PRESETS[name], vector_size=data.table.shape[1]) for name in names}
    networks = {name: HybridNetwork(x, "fast").to(device) for name, x in configs.items()}
    steps = {name: TrainingStep(objective(network), lr=0.0) for name, network in networks.items()}

    def seconds(step: TrainingStep, batch: Any) -> float:
        start = time.perf_counter()
        step(batch).item()
        return time.perf_counter() - start

    medians: dict[str, list[float]] = {name: [] for name in names}
    for batch in batches:
        rounds = [{name: seconds(steps[name], batch) for name in names} for _ in range(_ROUNDS)]
        for name in names:
            medians[name].append(statistics.median(found[name] for found in rounds))
    return {
        "hardware": _hardware(),
        "threads": torch.get_num_threads(),
        "milliseconds": {name: round(1000 * statistics.fmean(x)) for name, x in medians.items()},
    }


def _file(kind: str, options: argparse.Namespace) -> str:
    return str(getattr(options, kind) or downloads.fetch([_FILES[kind]])[0])


def _hardware() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else machine.cpu_name()


def _stored(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {"runs": {}, "speed": None}


def _estimate(name: str, stored: dict[str, Any], epochs: int) -> str:
    earlier, speed = stored["runs"].get(name), stored["speed"]
    if not (earlier and speed and name in speed["milliseconds"]):
        return "its progress will show the time left"
    minutes = earlier["steps"] / earlier["epochs"] * epochs * speed["milliseconds"][name] / 60_000
    return f"on {speed['hardware']} its steps take about {minutes:.0f} min"


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def main(arguments: list[str] | None = None, root: Path = _ROOT) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.results", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("action", choices=["run", "time"])
    parser.add_argument("names", nargs="*", metavar="PRESET", help=", ".join(ROWS))
    for key in _FILES:
        parser.add_argument(f"--{key}", metavar="FILE", help="default: as `hybridqa train` has it")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="holds a folder for each")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - ROWS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(ROWS)}")

    path, page = root / "docs" / "results.json", root / "docs" / "results.md"

    def record(runs: dict[str, Any], speed: Any = None) -> None:
        stored = _stored(path)  # read again, as another process may have finished a run
        stored = {"runs": stored["runs"] | runs, "speed": speed or stored["speed"]}
        write_json(path, stored)
        publish(page, stored)

    try:
        recorded = _stored(path)["runs"]
        if options.action == "time":
            _say(f"Timing {_BATCHES * _ROUNDS} steps of each preset, which takes a few minutes.")
            record({}, step_times(options.names or list(recorded), options))
            _say(f"Wrote {page}")
            return
        names = options.names or [name for name in ROWS if name not in recorded]
        if not names:
            _say(f"Every row has a record in {path}. Name the presets that should run again.")
        for number, name in enumerate(names, 1):
            estimate = _estimate(name, _stored(path), options.epochs)
            _say(f"Training and scoring {name} ({number} of {len(names)}); {estimate}.")
            record({name: run(name, options)})
            _say(f"Wrote its row in {page}")
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main()
