"""Balances the brackets and quotation marks of an answer."""

import regex

_Span = tuple[int, int]
_NEAR = 300  # characters, within which a mark finds its partner
_CLOSERS = dict(zip("([{<（《「『«„“‘\"'`", ")]}>）》」』»“”’\"'`", strict=True))
_MARK = regex.compile(f"[{regex.escape(''.join([*_CLOSERS, *_CLOSERS.values()]))}]")
_APOSTROPHES = "'‘’"
_ONLY_IN_PAIRS = "'‘<"  # alone they are an apostrophe or a comparison
_INTERVAL = {")": "]", "]": ")"}  # as in [0, 1)


def balanced(text: str, start: int, end: int, within: _Span, spare_words: int) -> _Span:
    """A lone mark at an end is dropped. One inside gets its partner, or else cuts the answer."""
    if not _MARK.search(text, start, end):
        return start, end
    low, high = max(within[0], start - _NEAR), min(within[1], end + _NEAR)
    for opening, closing in _pairs(text, low, high):
        if start <= opening < end <= closing:
            added, inside = _count(text[end:closing]), opening < end - 1 or closing == end
            if opening == start and (closing == end or added):
                start += 1
            elif inside and closing < high and added <= spare_words:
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
    """Inner pairs first. A bracket whose partner is not here pairs with a place just outside."""
    opened, pairs = list[int](), []
    for place in (match.start() for match in _MARK.finditer(text, low, high)):
        mark, before, after = (
            text[place],
            text[place - 1 : place] or " ",
            text[place + 1 : place + 2],
        )
        if mark in _APOSTROPHES and (after.isdigit() or (before.isalnum() and after.isalnum())):
            continue
        if (mark == "<" and not after.isalpha()) or (mark == ">" and before.isspace()):
            continue
        awaited = [_CLOSERS[text[x]] for x in opened]
        if mark not in awaited and awaited[-1:] == [_INTERVAL.get(mark)]:
            mark = awaited[-1]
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
    return pairs + [(x, high) for x in reversed(opened) if text[x] not in _ONLY_IN_PAIRS]


def _one_side(text: str, start: int, mark: int, end: int) -> _Span:
    """What comes before an aside in brackets, and otherwise the longer."""
    before, after = _count(text[start:mark]), _count(text[mark + 1 : end])
    if before >= after or (before and text[mark] in "(["):
        return start, start + len(text[start:mark].rstrip(" ,;:"))
    return end - len(text[mark + 1 : end].lstrip(" ,;:.")), end


def _count(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in text.split())
