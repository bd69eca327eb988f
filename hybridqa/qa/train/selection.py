"""Which questions training can use."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hybridqa.base.tally import Tally
from hybridqa.qa.network.config import MAX_PASSAGE_WORDS
from hybridqa.qa.questions.files import Example
from hybridqa.text.lines import lines_of, place_with_stops, with_stops
from hybridqa.text.tokenizer import Tokens, covering_words, tokenize

MAX_QUESTION_WORDS = 30

UNLABELLED = "left out of training, as no answers are given"
UNANSWERABLE = "left out of training as unanswerable"
LONG_PASSAGE = f"left out of training, as the context passes {MAX_PASSAGE_WORDS} words"
LONG_ANSWER = f"left out of training, as the answer passes {MAX_PASSAGE_WORDS} words"
LONG_QUESTION = f"questions cut to {MAX_QUESTION_WORDS} words for training"


class Selected(NamedTuple):
    context: int  # one number for a long context, and for questions that follow one another
    passage: list[str]
    question: list[str]
    answer: tuple[int, int] | None  # its first word and its last, unless there is none


class _Context(NamedTuple):
    number: int
    tokens: Tokens
    stops: list[int]
    words: list[str]  # with those stops


def trainable(
    examples: Iterable[Example], tally: Tally, paper_filter: bool = False
) -> Iterator[Selected]:
    """`paper_filter` leaves out long contexts and unanswerable questions, and ignores lines."""
    text, long = None, dict[str, _Context]()
    for number, example in enumerate(examples):
        if example.answers is None or (paper_filter and not example.answers):
            tally.add(UNLABELLED if example.answers is None else UNANSWERABLE, example.id)
            continue
        if (example.answers and example.span is None) or example.is_empty:
            continue  # the file's own tally has these
        if example.context != text:
            context = long.get(text := example.context) or _context(number, text, paper_filter)
        if len(context.words) > MAX_PASSAGE_WORDS:
            long[example.context] = context
            if paper_filter:
                tally.add(LONG_PASSAGE, example.id)
                continue
        answer = None
        if example.span:
            covered = covering_words(context.tokens, *example.span)
            first, last = (place_with_stops(x, context.stops) for x in covered)
            answer = first, last
            if last - first >= MAX_PASSAGE_WORDS:
                tally.add(LONG_ANSWER, example.id)
                continue
        question = tokenize(example.question).words
        if len(question) > MAX_QUESTION_WORDS:
            tally.add(LONG_QUESTION, example.id)
        yield Selected(context.number, context.words, question[:MAX_QUESTION_WORDS], answer)


def _context(number: int, text: str, paper_filter: bool) -> _Context:
    tokens = tokenize(text)
    stops = [] if paper_filter else lines_of(text, tokens).stops
    return _Context(number, tokens, stops, with_stops(tokens.words, stops))
