"""Moves an answer's two ends to where a person would put them.

The tokeniser splits at every sign, and a reader trained on encyclopaedia prose has not learnt which
signs belong to a number, an address or a quotation.
"""

from collections.abc import Iterator

import regex

from hybridqa.text.tokenizer import UNSPACED, has_words

_Span = tuple[int, int]
_FLAGS = regex.VERBOSE | regex.VERSION1
_REACH = 2000  # characters: of an address, and of an answer that is looked into
_NEAR = 300  # characters, within which a mark finds its partner
_ADDED_WORDS = 4  # to close a bracket or a quotation, at most

_W = rf"[\w--[{UNSPACED}\p{{No}}]]"
_PART = rf"[{_W}.*?$%{{}}+~@-]*[{_W}*}}]"
_WHOLE = regex.compile(
    rf"""
      (?<!{_W}) (?i:[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:)
        (?: [^\s<>"“”()\[\]`|{UNSPACED}，。] | \([^\s()]{{0,200}}\) )+ (?<![.,;:!?'’*])
    | (?<![{_W}.%+-]) {_W}[{_W}.%+'-]*+ @ {_W}++ (?:[-.:/]{_W}++)*+
    | (?<![{_W}/\\.)]) (?:[A-Za-z]:|~|\.\.?|\\|\$\p{{L}}{_W}*+|%{_W}++%)? (?:[/\\]{_PART})++ [/\\]?
    | (?<![{_W}.]) \.[A-Za-z]{_W}++ (?:[-./]{_W}++)*+
    | (?<!{_W}) \p{{L}}(?:\+\+|\#)(?!{_W})
    | (?<!{_W}) (?P<name> {_W}++ (?: (?:[-./\\+~]|(?<=\d)[:,](?=\d)|::) {_W}++ )*+ )
    """,
    _FLAGS,
)
# What tells the name of a file, a version or a thing in a program from words that signs join.
_TECHNICAL = regex.compile(
    r"""
      [\\_] | :: | /[^/]+/
    | \w\.(?:\d?[a-z][a-z0-9]{0,9}|[A-Z][A-Z0-9]{1,3})(?:$|/)
    | \w\w\.\w{2,}\.\w\w
    | \d\.\d+(?:\.\w|\p{L}|[-+~](?i:rc|alpha|beta|dev|pre)) | \p{L}-?\d+\.\d
    | ^\d\d?:\d\d(?::\d\d)?$ | ^\d[\d.]*[eE][-+]\d+$ | ^[A-Z]+(?:-[A-Z0-9]+)*-\d+[A-Z]*$
    """,
    _FLAGS,
)
_SPACED_PATH = regex.compile(
    rf"(?<!{_W}) [A-Za-z]: (?:\\[^\\\s:,;]++(?:[ ][^\\\s:,;]++){{0,3}}(?=\\))*+ \\{_PART}", _FLAGS
)

_NUMBER = regex.compile(r"[-−]?\p{Sc}?\.?\d")
_ITS_SIGNS = regex.compile(
    rf"""(?<![{_W})\]%°.\p{{Pd}}]|\d['"]) [<≤≥~≈]? (?:\+/-|[-−–+±])? \p{{Sc}}? [-−]? \.? \d""",
    _FLAGS,
)
_STRAY_FIRST = regex.compile(r"(?<=\w)\p{Pd}|[-*•◦▪‣·\#>,;:]+\s+", _FLAGS)
_RAISED = r"[⁰¹²³⁴-⁹]++(?:,[⁰¹²³⁴-⁹]++)*"
# A power follows a short unit, a variable or a small number, and an index a name in lower case.
_FOOTNOTE = regex.compile(
    rf"""
    (?r) (?: (?<=\p{{L}}{{4}}|\p{{Lu}}\p{{L}}{{2}}|\d{{4}}|[.,;:"”’%]) (?<!\d\s?\p{{Ll}}+) {_RAISED}
           | (?<=\p{{Lu}}\p{{L}}+|\d{{4}}|[.,;:"”’%]) (?:\[\^?\d{{1,3}}\])++
           | (?<=\w)[†‡]++ )
    """,
    _FLAGS,
)
_CLOSERS = dict(zip("([{（《「『«“‘\"'`", ")]}）》」』»”’\"'`", strict=True))
_MARK = regex.compile(f"[{regex.escape(''.join([*_CLOSERS, *_CLOSERS.values()]))}]")
_ALSO_APOSTROPHES = "'‘’"


def mended(text: str, span: _Span, within: _Span, spare_words: int) -> _Span:
    """It stays `within` those characters, and gains at most `spare_words` words."""
    if span[1] - span[0] > _REACH:
        return span
    start, end = span
    if stray := _STRAY_FIRST.match(text, start, end - 1):
        start = stray.end()
    start, end = _balanced(text, start, end, within, min(spare_words, _ADDED_WORDS))
    start, end = _whole(text, start, end)
    if _NUMBER.match(text, start):
        start = _signed(text, start)
    if not text[end - 1].isalpha() and (note := _FOOTNOTE.match(text, 0, end)):
        end = note.start() - (text[note.start() - 1] in ",;:")
    return (start, end) if has_words(text[start:end]) else span


def _signed(text: str, start: int) -> int:
    """Where the number that begins at `start` begins with its sign, currency and point."""
    for first in range(max(0, start - 6), start):
        if (found := _ITS_SIGNS.match(text, first)) and found.end() > start:
            return first
    return start


def _whole(text: str, start: int, end: int) -> _Span:
    """Grown over any address, path, file name or version that it cuts."""
    for found in (x for edge in (start, end) for x in _names_at(text, edge)):
        start, end = min(start, found[0]), max(end, found[1])
    return start, end


def _names_at(text: str, edge: int) -> Iterator[_Span]:
    matches: list[regex.Match[str]] = []
    if len(pair := text[max(0, edge - 1) : edge + 1]) == 2 and pair.split() == [pair]:
        before, after = text[max(0, edge - _REACH) : edge], text[edge : edge + _REACH]
        run = edge - len(before.rsplit(None, 1)[-1]), edge + len(after.split(None, 1)[0])
        matches += _WHOLE.finditer(text, *run)
    if ":\\" in text[(low := max(0, edge - _NEAR)) : edge + 2]:
        matches += _SPACED_PATH.finditer(text, low, edge + _NEAR)
    for match in matches:
        name = match.groupdict().get("name")
        if match.start() < edge < match.end() and (not name or _TECHNICAL.search(name)):
            yield match.span()


def _balanced(text: str, start: int, end: int, within: _Span, spare_words: int) -> _Span:
    """A lone mark at an end is dropped. One inside gets its partner, or else cuts the answer."""
    if not _MARK.search(text, start, end):
        return start, end
    low, high = max(within[0], start - _NEAR), min(within[1], end + _NEAR)
    for opening, closing in _pairs(text, low, high):
        if start <= opening < end <= closing:
            added = _count(text[end:closing])
            if opening == start and (closing == end or added):
                start += 1
            elif opening < end - 1 and closing < high and added <= spare_words:
                end, spare_words = closing + 1, spare_words - added
            else:
                start, end = _one_side(text, start, opening, end)
        elif opening < start <= closing < end:
            added = _count(text[opening + 1 : start])
            if closing == end - 1:
                end -= 1
            elif closing > start and opening >= low and added <= spare_words:
                start, spare_words = opening, spare_words - added
            else:
                start, end = _one_side(text, start, closing, end)
    part = text[start:end]
    return end - len(part.lstrip()), start + len(part.rstrip())


def _pairs(text: str, low: int, high: int) -> list[_Span]:
    """Inner pairs first. A bracket that is never closed here pairs with `high`."""
    opened, pairs = list[int](), []
    for place in (match.start() for match in _MARK.finditer(text, low, high)):
        mark, before, after = (
            text[place],
            text[place - 1 : place] or " ",
            text[place + 1 : place + 2],
        )
        if mark in _ALSO_APOSTROPHES and before.isalnum() and after.isalnum():
            continue
        awaited = [_CLOSERS[text[x]] for x in opened]
        begins = not before.isalnum() and before not in ".,!?)" and after.strip() != ""
        alike = _CLOSERS.get(mark) == mark
        if mark in awaited and not (alike and begins and (before.isspace() or after.isalnum())):
            depth = len(awaited) - 1 - awaited[::-1].index(mark)
            pairs.append((opened[depth], place))
            del opened[depth:]
        elif mark in _CLOSERS and (not alike or begins or (before + after).isspace()):
            opened.append(place)
        elif mark in ")]}”" and not text[max(0, place - 2) : place].strip().isdigit():
            pairs.append((low - 1, place))
    return pairs + [(x, high) for x in reversed(opened) if text[x] not in _ALSO_APOSTROPHES]


def _one_side(text: str, start: int, mark: int, end: int) -> _Span:
    """What comes before an aside in brackets, and otherwise the longer."""
    before, after = _count(text[start:mark]), _count(text[mark + 1 : end])
    if before >= after or (before and text[mark] in "(["):
        return start, start + len(text[start:mark].rstrip(" ,;:"))
    return end - len(text[mark + 1 : end].lstrip(" ,;:.")), end


def _count(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in text.split())
