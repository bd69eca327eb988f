"""Addresses, paths, file names, versions, numbers and codes, which mean nothing if they are cut."""

from collections.abc import Iterator
from functools import lru_cache

import regex

from hybridqa.text.tokenizer import UNSPACED

LONGEST = 2000  # characters
FLAGS = regex.VERBOSE | regex.VERSION1
WORDLY = _W = rf"[\w--[{UNSPACED}\p{{No}}]]"  # a character of a script that has spaces

_PART = rf"[{_W}.*$%{{}}+~@-]*[{_W}*}}]"
_QUERY = rf"(?:[?\#][{_W}=&%+./-]*{_W})?"
_CANDIDATE = regex.compile(
    rf"""
      (?<!{_W}) (?i:(?:jdbc:)?[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:)
        (?: [^\s<>"“”'’()\[\]{{}}`|—–{UNSPACED}，。\p{{No}}] | [({{][^\s(){{}}]{{0,200}}[)}}] )+
        (?<![.,;:!?*])
    | (?<![{_W}.%+-]) {_W}[{_W}.%+'-]*+ @ {_W}++ (?:[-.:/]{_W}++)*+
    | (?<![{_W}/\\.)]) (?:[A-Za-z]:|~|\.\.?|\$\{{?\p{{L}}{_W}*+\}}?|%{_W}++%)?
        (?:(?:/|\\\\?)(?:{_PART}|\.\.))++ [/\\]? {_QUERY}
    | (?<![{_W}.]) \.[A-Za-z]{_W}++ (?:[-./]{_W}++)*+
    | (?<![{_W}-]) --[a-z]{_W}*+ (?:-{_W}++)*+
    | (?<![^(`'"“‘]) -(?![aAI]\b)[A-Za-z]\d*+ (?![{_W}'’-])
    | (?<!{_W}) \p{{L}}(?:\+\+\d*|\#)(?!{_W})
    | (?<![{_W}:]) \d\d?(?::\d\d){{1,2}}(?i:[ap]m)?(?![{_W}:])
    | (?<!{_W}) (?P<name>
        {_W}++
        (?: (?: /[@.]|/\*\.|(?:\(\d++\))?\.|[-/\\+~&]|::
              | (?<=\d)[,:](?=\d) | (?<=[a-z])(?<![A-Z][a-z]++):(?=\d)
              | (?<=\b\p{{AHex}}{{2,4}}):(?=\p{{AHex}}{{2,4}}\b)
            ) {_W}++ )*+
        (?:\.\*|/)? (?:\?{_W}++=[{_W}=&%+./-]*{_W})? )
    """,
    FLAGS,
)
# What tells the name of a file, a version or a thing in a program from words that signs join.
_TECHNICAL = regex.compile(
    r"""
      \\ | :: | /[^/]++/ | /[@.*] | \?\w++= | \.\*
    | [^\W_]_++[^\W_] | ^__[a-z]\w*[a-z]__$
    | [\w)]\.(?:(?:(?<!\d\.)\d)?[a-z][a-z0-9]{0,9}|[A-Z][A-Z0-9]{1,3})(?:$|[/:])
    | [a-z]{2}\.[A-Z][b-df-hj-np-tv-z]{0,3}$
    | \w\w\.\w{2,}\.\w\w
    | ^\d++\.\d++\p{L}\w*+$ | \d\.\d++(?:\.\w|[-+~](?:(?i:rc|alpha|beta|dev|pre)|[A-Z]{2}))
    | \p{L}[-:]?\d++\.\d | ^v\d++-\w
    | ^[a-z]++:\d{2,5}$ | ^\d[\d.]*[eE][-+]\d++$
    | ^[A-Z]++(?:-[A-Z0-9]+)*-\d++[A-Z]*$ | ^[a-z]++-[a-z]++-\d[a-z]?$
    | \d-\d++-\d | ^(?=.*\d)\p{AHex}++(?:[-:]\p{AHex}++){3,}$
    """,
    FLAGS,
)
_SPACED_PATH = regex.compile(
    rf"""(?<!{_W}) [A-Za-z]:
    (?:\\[^\\\s:,;]++(?:[ ][\p{{Lu}}\d(][^\\\s:,;]*+){{0,3}}(?=\\))*+ \\{_PART}""",
    FLAGS,
)
_LONGEST_SPACED = 300
# A telephone number ends with the group that holds its tenth digit: "24 hours" may follow it.
_GROUPED_NUMBER = regex.compile(
    rf"""(?<![{_W}+]|\d[.,:])
    (?: (?: \+\(?\d | \(?0(?=\d) | \(\d(?=\d\d\)) )
        (?: (?:[\p{{Zs}}-] | \)[\p{{Zs}}-]? | \p{{Zs}}?\()? \d ){{7,9}} \d*+ (?:-\d++)*+
      | \d{{1,3}} (?:[\xa0\u2009\u202f]\d{{3}})++
    ) (?!:?\d)""",
    FLAGS,
)
_LONGEST_GROUPED = 40


def names_cut_at(text: str, edge: int) -> Iterator[tuple[int, int]]:
    """The start and end of each name that has characters on both sides of `edge`."""
    spans = []
    if len(pair := text[max(0, edge - 1) : edge + 1]) == 2 and pair.split() == [pair]:
        before = text[max(0, edge - LONGEST) : edge].rsplit(None, 1)[-1]
        run, first = before + text[edge : edge + LONGEST].split(None, 1)[0], edge - len(before)
        spans += [(first + start, first + end) for start, end in _names_in(run)]
    if ":\\" in text[(low := max(0, edge - _LONGEST_SPACED)) : edge + 2]:
        spans += [x.span() for x in _SPACED_PATH.finditer(text, low, edge + _LONGEST_SPACED)]
    if any(map(str.isdigit, text[max(0, edge - 2) : edge + 2])):
        near = max(0, edge - _LONGEST_GROUPED), edge + _LONGEST_GROUPED
        spans += [x.span() for x in _GROUPED_NUMBER.finditer(text, *near)]
    return (span for span in spans if span[0] < edge < span[1])


@lru_cache(maxsize=64)  # the best spans of one question often lie in the same few runs
def _names_in(run: str) -> list[tuple[int, int]]:
    matches = _CANDIDATE.finditer(run)
    return [x.span() for x in matches if not x["name"] or _TECHNICAL.search(x["name"])]
