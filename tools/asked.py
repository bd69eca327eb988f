"""Joins model-written questions to their passages, as a file that `hybridqa train` reads.

python -m tools.asked asked.tsv.xz corpus/technical fit.jsonl --held-out held.jsonl

The bundled model's card says where to get them. The folders are those that `tools.paragraphs`
makes. So that the file quotes none of them, a line has only a passage's digest, the answer's start
and end in it, and the question. Where the passage only seems to answer, those two are 0.
"""

import hashlib
import json
import lzma
import random
from collections import defaultdict
from pathlib import Path

from hybridqa.base.errors import InputError
from hybridqa.base.files import write_atomically
from hybridqa.search.collection import Documents, index_of
from hybridqa.search.index import Index
from hybridqa.teaching import lessons
from hybridqa.teaching.structure import Asked
from tools import run

_BY = "a large language model"
_HELD_OUT = {"borg", "klipper", "mutt", "nut-ups", "privoxy", "tts-handbook", "openstax-sociology"}
_RETRIEVED, _RIVALS = 40, 8


def digest(passage: str) -> str:
    return hashlib.blake2b(passage.encode(), digest_size=6).hexdigest()


def join(questions: Path, folder: Path, out: Path, held_out: Path | None = None) -> None:
    """--held-out takes the questions on a few whole sources, which OUT then lacks."""
    index, asked = index_of(Documents(folder)), _read(questions)
    lines = defaultdict[Path, list[str]](list)
    for hit in map(index.hit, range(index.size)):
        page = lessons.page_of(hit, random.Random(hit.row))
        path = held_out if held_out and Path(hit.source).parent.name in _HELD_OUT else out
        for question, answer in asked.pop(digest(page.text), ()):
            lines[path].append(json.dumps(_row(index, page, question, answer)) + "\n")
    if not lines:
        raise InputError(f"no question in {questions} is about a passage of {folder}")
    for path, own in lines.items():
        write_atomically(path, "".join(own).encode())
        print(f"{path}: {len(own):,} model-labelled questions")


def _row(index: Index, page: lessons.Page, question: str, answer: tuple[int, int]) -> lessons.Row:
    if answer == (0, 0):
        return lessons.row_of(page.text, question, answer, by=_BY) | {"answers": []}
    rivals = lessons.rivals_of(index, page, question, answer, _RETRIEVED, _RIVALS) or []
    return lessons.row_of(lessons.in_a_list(index, page), question, answer, by=_BY, rivals=rivals)


def _read(questions: Path) -> dict[str, list[Asked]]:
    asked = defaultdict(list)
    with lzma.open(questions, "rt", encoding="utf-8") as lines:
        for line in lines:
            passage, start, end, question = line.rstrip("\n").split("\t")
            asked[passage].append(Asked(question, (int(start), int(end))))
    return asked


if __name__ == "__main__":
    run(join)
