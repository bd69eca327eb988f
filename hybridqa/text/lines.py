"""Tells a line that ends a thought, as in a form or a list, from one that was only wrapped."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from hybridqa.text.common_words import COMMON
from hybridqa.text.tokenizer import Tokens

STOP = "."
_ENDS = "\n\r\f\v\x85\u2028\u2029"
_LINE = re.compile(f"[^{_ENDS}]+")
_ANY_BREAK = re.compile(f"[{_ENDS}\t|]")
_BLANK = re.compile(r"[\f\u2029]|\n[^\n]*\n|\r[^\r\n]*\r")
_CELL = re.compile(r"\t+|(?<!\S)\|(?!\S)")
_ITEM = re.compile(r"[-*+–>]\s|[•◦▪‣·|]|(?:\d{1,2}(?:\.\d{1,2})*|[a-z])[.)]\s|[(\[][\w ][)\]]\s")
_HEADING = re.compile(r"#{1,6}\s|([-=~_*])\1\1|\[[^]]{1,40}\]$")
_KEY = re.compile(r"""["']?\w[\w/#'’&()".-]{0,40}(?: [\w/#'’&()".-]{1,40}){0,3} ?[:=](?:\s|$)""")
_SENTENCE_END = re.compile(r"""[\w)"”][.!?]["'”’)]?(?:\s|$)|[。！？]""")
_CLOSING = frozenset(".?!:;。！？")
_NEAR = 3  # lines on either side, which show the page's width
_NARROWEST, _WIDEST = 20, 120  # characters in a line of wrapped prose


class Lines(NamedTuple):
    """Both are places among a text's words, in order."""

    firsts: list[int]  # of each later line or cell that stands by itself
    stops: list[int]  # those lines that follow one with no full stop, where the reader gets one


class _Line(NamedTuple):
    start: int
    end: int
    text: str  # without the white space around it
    indent: int


def lines_of(text: str, tokens: Tokens) -> Lines:
    if not _ANY_BREAK.search(text):
        return Lines([], [])

    def places(offsets: Iterator[int]) -> set[int]:
        return {bisect_left(tokens.starts, x) for x in offsets} - {0, len(tokens.words)}

    lines = places(_line_ends(text))
    cells = places(offset for match in _CELL.finditer(text) for offset in match.span())
    stops = [i for i in sorted(lines) if tokens.words[i - 1] not in _CLOSING]
    return Lines(sorted(lines | cells), stops)


def with_stops(words: list[str], stops: list[int]) -> list[str]:
    """The reader sees no line ends, so it is shown them as the ends of sentences."""
    if not stops:
        return words
    parts = (words[first:last] for first, last in pairwise([0, *stops, len(words)]))
    return [word for part in parts for word in (*part, STOP)][:-1]


def _line_ends(text: str) -> Iterator[int]:
    lines = [
        _Line(*match.span(), stripped, len(match[0]) - len(match[0].lstrip()))
        for match in _LINE.finditer(text)
        if (stripped := match[0].strip())
    ]
    wrapped = False
    for i, (line, following) in enumerate(pairwise(lines)):
        apart = _BLANK.search(text, line.end, following.start) is not None
        before, after = lines[max(0, i - _NEAR) : i], lines[i + 1 : i + 1 + 3 * _NEAR]
        if not (wrapped := _runs_on(before, line, after, apart, wrapped)):
            yield line.end


def _runs_on(
    before: list[_Line], line: _Line, after: list[_Line], apart: bool, wrapped: bool
) -> bool:
    """`apart`: a blank line or a page's end follows it. `wrapped`: the line before ran into it."""
    this, following = line.text, after[0].text
    keyed, next_keyed = not wrapped and _KEY.match(this), _KEY.match(following)
    if _HEADING.match(this) or _HEADING.match(following) or _ITEM.match(following):
        return False
    if next_keyed and (keyed or _ITEM.match(this)):
        return False
    last_word, first_word = this.rsplit(None, 1)[-1], following.split(None, 1)[0]
    if not next_keyed and (last_word in COMMON or this[-1] == ","):
        return True
    unfinished, small = this[-1] not in _CLOSING, following[0].islower() and not next_keyed
    if apart:
        return small and unfinished and len(this) >= 2 * _NARROWEST
    full = len(this) + 1 + len(first_word) > 0.75 * max(
        len(x.text) for x in (*before, line, *after[:_NEAR])
    )
    if keyed or _ITEM.match(this):
        hanging = after[0].indent > line.indent and not next_keyed
        if hanging or len(this) < 2 * _NARROWEST:
            return hanging
    prose = wrapped or any(_SENTENCE_END.search(x.text) for x in after)
    if small:
        prose = prose or sum(word in COMMON for word in f"{this} {following}".split()) > 1
        return len(this) >= 2 * _NARROWEST or (prose and (full or len(this) >= _NARROWEST))
    if following[0].isdigit() and max(len(this), len(following)) > _WIDEST:
        return unfinished  # a subscript, in a text whose lines are paragraphs
    begins_anew = unfinished and first_word.istitle() and first_word.lower() in COMMON
    return prose and full and _NARROWEST <= len(this) <= _WIDEST and not begins_anew
