"""Tells a line that ends a thought, as in a form or a list, from one that was only wrapped."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from hybridqa.text.common_words import COMMON
from hybridqa.text.tokenizer import Tokens

STOP = "."
_ENDS = "\n\r\f\v\x85\u2028\u2029"
_LINE = re.compile(f"[^{_ENDS}]+")
_BLANK = re.compile(r"[\f\u2029]|\n[^\n]*\n|\r[^\r\n]*\r")
_CELL = re.compile(r"\t+|\||(?<=\S) {3,}(?=\S)")
_QUOTING = re.compile(r"(?:>+|#|//+) ")  # before each line of a reply or a comment
_ITEM = re.compile(
    r"""[^\w\s"'(\[&/=—,.;:§]\s | [•◦▪‣·|] | (?:\d{1,2}(?:\.\d{1,2})*|[a-z]|[ivx]{2,4})[.)]\s
      | [(\[](?:[\w ]|[ivx]{2,4}|\d\d)[)\]]\s""",
    re.VERBOSE,
)
_HEADING = re.compile(r"#{1,6}\s|([-=~_*])\1\1|\[[^]]{1,40}\]$")
_KEY = re.compile(
    r"""["']?\w[\w/\#'’&()".-]{0,60} (?:(?<!\w{4}\.)[ ][\w/\#'’&()".-]{1,40}){0,3} [ ]?[:=](?:\s|$)
      | (?:export[ ])?[\w.-]{1,80}=""",
    re.VERBOSE,
)
_SENTENCE_END = re.compile(
    r"""(?:[a-z]{3}|[A-Z]{3}|[\d)"”])[.!?]["'”’)]?\s|[.!?]["'”’)]?$|[。！？]"""
)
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
    if not any(gap in text for gap in (*_ENDS, "\t", "|", "   ")):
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


def place_with_stops(word: int, stops: list[int]) -> int:
    return word + bisect_right(stops, word)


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
    if (quoting := _QUOTING.match(this)) and following.startswith(quoting[0]):
        this, following = this[quoting.end() :].lstrip(), following[quoting.end() :].lstrip()
    if _HEADING.match(this) or _HEADING.match(following) or _ITEM.match(following):
        return False
    labelled = not wrapped and (_KEY.match(this) or _ITEM.match(this))
    words, first_word = this.split(), following.split(None, 1)[0]
    if next_keyed := _KEY.match(following):
        if labelled:
            return False
    elif labelled and not apart and after[0].indent > line.indent:
        return True
    common = sum(word in COMMON for word in (this.lower() if this.isupper() else this).split())
    unfinished, small = this[-1] not in _CLOSING, following[0].islower() and not next_keyed
    if apart:
        return small and unfinished and common > 0 and len(this) >= 2 * _NARROWEST
    if following[0].isdigit() and max(len(this), len(following)) > _WIDEST:
        return unfinished  # a subscript, in a text whose lines are paragraphs
    wide = wrapped or len(this) >= _NARROWEST
    if labelled and (common < 2 or len(words) < 6):
        return False
    if wide and not next_keyed and (words[-1] in COMMON or this[-1] == ","):
        return True

    width = max(len(x.text) for x in (*before, line, *after[:_NEAR]))
    full = len(line.text) + 1 + len(first_word) > 0.75 * width
    prose = wrapped or common > 1 or any(_SENTENCE_END.search(x.text) for x in after)
    if small:
        prose = prose or common + sum(word in COMMON for word in following.split()) > 1
        return prose and (wide or full) and (wrapped or len(words) > 1)
    # A title or a list of names has no lower-case word but common ones.
    titled = all(not x[0].islower() or x in COMMON for x in words) and this.upper() != this
    begins_anew = first_word.istitle() and (first_word.lower() in COMMON or first_word == words[0])
    if (titled and not wrapped) or (unfinished and begins_anew):
        return False
    return prose and full and wide and len(this) <= _WIDEST
