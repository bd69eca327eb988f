"""Reads SQuAD 1.1 and 2.0 question files, and files of predicted answers."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hybridqa._errors import InputError
from hybridqa._files import parse_json, read_bytes
from hybridqa.data.offsets import locate
from hybridqa.data.tally import Tally
from hybridqa.data.tokenizer import has_words

REPAIRED = "repaired answer offsets"
UNUSABLE = "unusable for training, as the answer is not in the context"
EMPTY = "empty question or context"

_SQUAD = 'SQuAD JSON: {"data": [{"paragraphs": [{"context": ..., "qas": [...]}]}]}'
_KINDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a number",
    float: "a number",
    bool: "true or false",
    type(None): "null",
}


@dataclass(frozen=True)
class Example:
    id: str
    context: str
    question: str
    answers: tuple[str, ...] | None  # none given, or () where the question is unanswerable
    span: tuple[int, int] | None  # the characters of the first answer that is in the context

    @property
    def is_empty(self) -> bool:
        return not (has_words(self.question) and has_words(self.context))


@dataclass(frozen=True)
class QuestionFile:
    path: Path
    examples: list[Example]
    squad2: bool  # scored by the 2.0 rules
    tally: Tally

    def gold_answers(self) -> dict[str, tuple[str, ...]]:
        gold = {e.id: e.answers for e in self.examples if e.answers is not None}
        if not gold:
            raise InputError(f'{self.path}: no question has "answers" to score against')
        return gold


def read_questions(path: Path | str) -> QuestionFile:
    path = Path(path)
    root = _Node(path, "", _parse_squad(path))
    tally = Tally()
    examples: dict[str, Example] = {}
    for article in root["data"].items():
        for paragraph in article["paragraphs"].items():
            context = paragraph["context"].of(str)
            for row in paragraph["qas"].items():
                example = _example(row, context, f"row-{len(examples) + 1}", tally)
                if examples.setdefault(example.id, example) is not example:
                    raise row.error(f"the id {example.id!r} is used twice; ids must be unique")
    if not examples:
        raise InputError(f"{path} holds no questions")
    declared = str(root.get("version")).lower().lstrip("v").split(".")[0] == "2"
    squad2 = declared or any(example.answers == () for example in examples.values())
    return QuestionFile(path, list(examples.values()), squad2, tally)


def read_predictions(path: Path) -> dict[str, str]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) != value:
                raise InputError(f"{path}: the id {key!r} has two different predictions")
        return found

    expected = "one JSON object from question id to answer text"
    predictions = parse_json(path, read_bytes(path), expected, object_pairs_hook=unique)
    if not isinstance(predictions, dict):
        raise InputError(f"{path} holds {_KINDS[type(predictions)]}; expected {expected}")
    for key, value in predictions.items():
        if not isinstance(value, str):
            raise InputError(f"{path}: {key!r} holds {_KINDS[type(value)]}; expected {expected}")
    return predictions


@dataclass
class _Node:
    """A JSON value that knows its place in the file, for error messages."""

    path: Path
    place: str
    value: Any

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, at {self.place or 'the top level'}: {problem}")

    def of(self, *kinds: type) -> Any:
        if type(self.value) not in kinds:
            raise self.error(f"expected {_KINDS[kinds[0]]}, found {_KINDS[type(self.value)]}")
        return self.value

    def get(self, key: str) -> Any:
        return self.of(dict).get(key)

    def __getitem__(self, key: str) -> "_Node":
        if key not in self.of(dict):
            raise self.error(f'"{key}" is missing; expected {_SQUAD}')
        return _Node(self.path, f"{self.place}.{key}".lstrip("."), self.value[key])

    def items(self) -> Iterator["_Node"]:
        for index, value in enumerate(self.of(list)):
            yield _Node(self.path, f"{self.place}[{index}]", value)


def _parse_squad(path: Path) -> Any:
    content = read_bytes(path)
    if other := _other_format(content):
        raise InputError(f"{path} looks like {other}, which is not supported; expected {_SQUAD}")
    root = parse_json(path, content, _SQUAD)
    rows = root.get("data") if isinstance(root, dict) else root
    first = rows[0] if isinstance(rows, list) and rows else root
    if isinstance(first, dict) and "question" in first and "paragraphs" not in first:
        raise InputError(f"{path} holds flat rows, which are not supported; expected {_SQUAD}")
    return root


def _other_format(content: bytes) -> str | None:
    if content.startswith(b"PAR1"):
        return "Parquet"
    if content.startswith(b"PK\x03\x04"):
        return "a zip archive or a spreadsheet"
    head = content[:1_000_000].decode(json.detect_encoding(content), "replace").lstrip()
    if re.match(r"\{.*\}[ \t\r]*\n\s*\{", head):
        return "JSON Lines"
    if not head.startswith(("{", "[", "<")) and re.search(r'(?i)question"?[,;\t\r\n]', head[:1000]):
        return "CSV or TSV"
    return None


def _example(row: _Node, context: str, default_id: str, tally: Tally) -> Example:
    name = default_id if row.get("id") in (None, "") else str(row["id"].of(str, int))
    question = row["question"].of(str)
    answers: tuple[str, ...] | None = None
    span = None
    if _is_impossible(row):
        answers = ()
    elif row.get("answers") is not None:
        given = list(row["answers"].items())
        answers = tuple(str(answer["text"].of(str, int)) for answer in given)
        for answer, text in zip(given, answers, strict=True):
            claimed = answer.get("answer_start")
            if span := _span(context, text, claimed):
                if type(claimed) is not int or span != (claimed, claimed + len(text)):
                    tally.add(REPAIRED, name)
                break
        if answers and span is None:
            tally.add(UNUSABLE, name)
    example = Example(name, context, question, answers, span)
    if example.is_empty:
        tally.add(EMPTY, name)
    return example


def _is_impossible(row: _Node) -> bool:
    flag = str(row.get("is_impossible")).lower()
    if flag not in ("true", "1", "false", "0", "none"):
        raise row["is_impossible"].error("expected true or false")
    return flag in ("true", "1")


def _span(context: str, answer: str, claimed: Any) -> tuple[int, int] | None:
    try:
        offset = min(int(float(claimed)), 4 * len(context))
    except (TypeError, ValueError, OverflowError):
        offset = 0
    for text in (answer, answer.strip()):
        if has_words(text) and (start := locate(context, text, offset)) is not None:
            return start, start + len(text)
    return None
