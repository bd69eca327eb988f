"""Moves an answer's two ends to where a person would put them.

The tokeniser splits at every sign, and a reader trained on encyclopaedia prose has not learnt which
signs belong to a number, an address or a quotation.
"""

import regex

from hybridqa.text.marks import balanced
from hybridqa.text.names import FLAGS, LONGEST, WORDLY, names_cut_at
from hybridqa.text.tokenizer import has_words

_Span = tuple[int, int]
_ADDED_WORDS = 4  # to close a bracket or a quotation, at most

_NUMBER = regex.compile(r"[-−]?\p{Sc}?[.(]?[\d¼-¾]")
_ITS_SIGNS = regex.compile(
    rf"""
    (?: (?<![{WORDLY})\]%°.\p{{Pd}}]|\d['"]|\d\s(?=–))
        [<≤≥~≈]? (?:\+/-|[-−–+±])? \p{{Sc}}? [-−]? \.?
      | \p{{Sc}} | (?<=\.)\+ | \+\( | (?<=UTC|GMT)[-−+]
    ) [\d¼-¾]
    """,
    FLAGS,
)
_LONGEST_SIGNS = 6

_RAISED = r"[⁰¹²³⁴-⁹]++(?:[,⁻][⁰¹²³⁴-⁹]++)*"
_NOTE = r"\[\^?[1-9]\d{0,2}(?:[,–-]\s?\d{1,3})*\]"
_STRAY_FIRST = regex.compile(
    rf"""(?<=\w)\p{{Pd}} | [•◦▪‣·,;:]\s++ | (?<=(?:^|\n)[ \t]*)[-*\#>]++\s++ | [*_]++(?=\w)
       | (?:{_NOTE}|{_RAISED})\s++""",
    FLAGS,
)
_STRAY_LAST = regex.compile(
    rf"""(?r)
    (?: (?<=[^\s⁻])[,;:]? {_RAISED}
      | (?<=\b\p{{L}}\p{{Ll}}{{2,}}|\b\p{{Lu}}\p{{L}}++|\d|[.,;:"”’%)])(?<!\p{{Ll}}\p{{Lu}}\p{{L}}*)
        [ ]?(?:{_NOTE})++
      | (?<=\b\p{{Lu}}\p{{Ll}}++|[.,])\[[a-h]\]
      | (?<=\w)(?:[†‡]++|[*_]++)
    ) [.,;]?""",
    FLAGS,
)
# A raised number is a footnote, unless it follows a small number, a variable or a unit.
_POWER = regex.compile(
    r"""(?r)
    (?: (?<![\d,])\d{1,3} | (?<!\p{L}|\.)\p{L} | (?<!\p{L}|\.)\p{Ll}\p{L}
      | (?<!\p{L})(?i:km|cm|mm|sec|sin|cos|tan|log|miles?|yards?|feet|foot|inch(?:es)?)
      | (?i:met(?:er|re)s?) | (?<!\p{L})\w\)
    ) ⁻?[⁰¹²³⁴-⁹]++ [.,;]?""",
    FLAGS,
)


def mended(text: str, span: _Span, within: _Span, spare_words: int) -> _Span:
    """It stays `within` those characters, and gains at most `spare_words` words."""
    if span[1] - span[0] > LONGEST:
        return span
    start, end = _trimmed(text, *span)
    for name in [name for edge in (start, end) for name in names_cut_at(text, edge)]:
        start, end = min(start, name[0]), max(end, name[1])
    start, end = balanced(text, start, end, within, min(spare_words, _ADDED_WORDS))
    if _NUMBER.match(text, start):
        start = _signed(text, start)
    return (start, end) if has_words(text[start:end]) else span


def _trimmed(text: str, start: int, end: int) -> _Span:
    """Without a bullet, a hyphen that is no sign, marks of stress or a footnote."""
    if not text[start].isalpha() and (stray := _STRAY_FIRST.match(text, start, end - 1)):
        start = stray.end()
    stray = None if text[end - 1].isalpha() else _STRAY_LAST.match(text, 0, end)
    if stray and stray.start() > start and not _POWER.match(text, 0, end):
        end = stray.start()
    return start, end


def _signed(text: str, start: int) -> int:
    """Where the number that begins at `start` begins with its sign, currency and point."""
    for first in range(max(0, start - _LONGEST_SIGNS), start):
        if (found := _ITS_SIGNS.match(text, first)) and found.end() > start:
            return first
    return start
