"""Decides what to ask of which passage, and turns a share of that into labelled rows."""

import random
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hybridqa.documents.passages import readable, sentences
from hybridqa.questions.labels import KEY
from hybridqa.search.index import Hit, Index
from hybridqa.search.terms import terms_of
from hybridqa.teaching.prompts import Request, prompt_for, requests_for
from hybridqa.teaching.structure import Asked, questions_on
from hybridqa.teaching.wording import NAME, reworded

if TYPE_CHECKING:
    from hybridqa.teaching.teacher import Teacher, Verdict
    from hybridqa.teaching.writer import Writer

_RETRIEVED = 20  # a question that does not find its own passage among these is too vague
_RIVALS = 3
_WINDOW = 150  # characters; the teacher reads a sentence, and its neighbours if they fit in these
# The teacher's margins that keep a question, if it finds the phrase that was asked for and if it
# finds another. One trained on SQuAD 2.0 declines many fair questions about manuals.
_AGREEING, _DIFFERING = -5.0, 3.0
_REWORDED = 0.35  # of the written questions, which copy more of their sentence than people do
_NUMBERING = re.compile(r"^(?:Chapter |[A-Z]\.)?[\d.]*\s+")

_Ask = TypeVar("_Ask", Request, Asked)
Row = dict[str, Any]


class Page(NamedTuple):
    """A passage, as the reader would be given it by a search."""

    row: int
    text: str
    subject: str  # one of its headings
    is_term: bool


def to_write(index: Index) -> Iterator[tuple[Page, Request]]:
    return _in_rounds(index, lambda page, draw: requests_for(page.text, draw))


def from_structure(index: Index) -> Iterator[tuple[Page, Asked]]:
    return _in_rounds(index, lambda x, draw: questions_on(x.text, x.is_term, x.subject, draw))


def _in_rounds(
    index: Index, asks: Callable[[Page, random.Random], list[_Ask]]
) -> Iterator[tuple[Page, _Ask]]:
    """Every passage has its turn before any has another. The same documents give the same order."""
    rows, turn = random.Random(0).sample(range(index.size), index.size), 0
    while rows:
        left = []
        for row in rows:
            page = page_of(index.hit(row), random.Random(f"{row} {turn}"))
            if len(found := asks(page, random.Random(row))) > turn:
                left.append(row)
                yield page, found[turn]
        rows, turn = left, turn + 1


def page_of(hit: Hit, draw: random.Random) -> Page:
    passage = hit.passage
    names = [_NUMBERING.sub("", x) for x in re.split("[\n/]", readable(passage.headings))]
    subject = draw.choice([x for x in names if 1 < len(x) <= 30] or ["it"])
    is_term = any(x.shown == ": " for x in passage.edits)
    return Page(hit.row, readable(passage.shown), subject, is_term)


def structure_rows(index: Index, asks: list[tuple[Page, Asked]]) -> Iterator[Row]:
    for page, (question, answer) in asks:
        if (rivals := rivals_of(index, page, question, answer)) is not None:
            yield row_of(in_a_list(index, page), question, answer, by="template", rivals=rivals)


def in_a_list(index: Index, page: Page) -> str:
    """Some terms stand on a line of their own, with more below, as in a text given to `ask`."""
    draw = random.Random(page.row + len(page.subject))
    if not page.is_term or draw.random() < 0.5:
        return page.text
    later = range(page.row + 1, min(page.row + draw.choice([1, 1, 2, 3]), index.size))
    texts = [page.text, *(readable(index.hit(row).passage.shown) for row in later)]
    return "\n".join(x.replace(": ", " \n", 1) for x in texts)


def written_rows(
    index: Index, asks: list[tuple[Page, Request]], writer: "Writer", teacher: "Teacher", by: str
) -> Iterator[Row]:
    prompts = [
        prompt_for(page.subject, page.text[slice(*x.sentence)], page.text[slice(*x.answer)])
        for page, x in asks
    ]
    questions, kept = writer.write(prompts, [x.opening for _, x in asks]), []
    for (page, request), question in zip(asks, questions, strict=True):
        if (rivals := rivals_of(index, page, question, request.answer)) is not None:
            kept.append((page, request, question, rivals, _window(page.text, request.sentence)))
    texts = [page.text[window] for page, *_, window in kept]
    verdicts = teacher.read([question for _, _, question, *_ in kept], texts)
    for (page, request, question, rivals, window), verdict in zip(kept, verdicts, strict=True):
        if answer := _agreed(page.text, request.answer, verdict, window.start):
            starts, ends = ([(window.start + i, p) for i, p in x] for x in verdict[2:])
            rivals = [x for x in rivals if not _holds(x, page.text[slice(*answer)])]
            if (draw := random.Random(question)).random() < _REWORDED:
                first, second, *rest = [*question.removesuffix("?").split(), ""]
                question = " ".join([first, *reworded([second, *rest], draw)]).strip() + "?"
            yield row_of(
                page.text, question, answer, by=by, starts=starts, ends=ends, rivals=rivals
            )


def _window(text: str, sentence: tuple[int, int]) -> slice:
    start, end = sentence
    bounds = sentences(text)
    start = min([start, *(a for a, _ in bounds if end - a <= _WINDOW)])
    return slice(start, max([end, *(b for _, b in bounds if b - start <= _WINDOW)]))


def _agreed(
    text: str, asked: tuple[int, int], verdict: "Verdict", offset: int
) -> tuple[int, int] | None:
    """The answer, unless the question seems a poor one. A name stays whole, with its dashes."""
    found = offset + verdict.answer[0], offset + verdict.answer[1]
    overlaps = found[0] < asked[1] and asked[0] < found[1]
    if verdict.margin < (_AGREEING if overlaps else _DIFFERING):
        return None
    answer = asked if overlaps and NAME.fullmatch(text[slice(*asked)]) else found
    return answer if any(map(str.isalnum, text[slice(*answer)])) else None


def rivals_of(
    index: Index,
    page: Page,
    question: str,
    answer: tuple[int, int],
    retrieved: int = _RETRIEVED,
    most: int = _RIVALS,
) -> list[str] | None:
    """Passages that a search finds beside the right one. None if the question is of no use."""
    words = page.text[slice(*answer)]
    if not question or _holds(question, words):
        return None
    hits = list(index.best(terms_of(question), retrieved))
    if page.row not in (hit.row for hit in hits):
        return None
    texts = (readable(hit.passage.shown) for hit in hits if hit.row != page.row)
    lacking = [text for text in texts if not _holds(text, words)]
    return lacking[: 2 * most : 2] if len(lacking) >= 2 * most else lacking[:most]


def _holds(text: str, words: str) -> bool:
    spaced = partial(re.sub, r"[^\w-]+", " ")
    return f" {spaced(words.lower()).strip()} " in f" {spaced(text.lower())} "


def row_of(context: str, question: str, answer: tuple[int, int], **labels: Any) -> Row:
    answers = [{"text": context[slice(*answer)], "answer_start": answer[0]}]
    return {"question": question, "answers": answers, "context": context, KEY: labels}
