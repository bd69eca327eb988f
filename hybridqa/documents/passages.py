"""Makes passages of a document's paragraphs: each is one or a few, under one heading."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from hybridqa.documents.layout import Block, Layout
from hybridqa.text.tokenizer import has_words

# In characters. A shorter paragraph says too little to be found alone, and joins its neighbour.
_SHORT, _JOINED, _LONGEST = 120, 900, 2000
_HEADING = 200
_STATEMENT = re.compile(r"[.!]\W{0,200}$|[:,] +\S")  # a heading that may itself hold an answer
_SENTENCE_GAP = re.compile(
    r"""(?<![ .][A-Z])(?<!\b(?:Mr|Ms|Dr|St|No|vs))(?<!\bMrs)(?<!\b(?:e\.g|i\.e))
        [.!?]["'”’)*`]*(\s+)(?=["'“‘(`*]{0,2}[^\W_a-z] | ``)
      | [。！？]()
      | (\n[ \t\r]*\n | \n(?=[ \t]*(?:[-*•|]|\d+\.)[ ]))""",
    re.VERBOSE,
)
# Of Markdown and reStructuredText: a link's address, a role, and marks of code, cells and stress.
_MARKUP = re.compile(r"\]\([^()\s]{0,500}\)|!?\[(?=[^][]{0,200}\]\()|:\w{1,12}:(?=`)|[`|]+|\*\*")


class Passage(NamedTuple):
    start: int
    text: str
    headings: str
    unit: str
    marks: list[tuple[int, int]]  # as in a layout

    def place(self, offset: int) -> int:
        """The line or page of this offset in the document."""
        return self.marks[bisect_right(self.marks, offset, key=lambda mark: mark[0]) - 1][1]


def passages_of(layout: Layout, title: str) -> Iterator[Passage]:
    text, offsets = layout.text, [offset for offset, _ in layout.marks]
    for headings, blocks in _sections(layout):
        for start, end in _joined(text, blocks):
            marks = layout.marks[bisect_right(offsets, start) - 1 : bisect_right(offsets, end)]
            yield Passage(start, text[start:end], f"{title}\n{headings}", layout.unit, marks)


def sentences(text: str) -> list[tuple[int, int]]:
    found, start = [], 0
    for gap in _SENTENCE_GAP.finditer(text):
        end, after = gap.span(gap.lastindex or 0)
        found.append((start, end))
        start = after
    return [*found, (start, len(text))]


def readable(text: str) -> str:
    """With white space for markup, which the reader has never met. Offsets stay.

    A tab ends a cell, as a bar does. So would a run of plain spaces.
    """
    return _MARKUP.sub(lambda x: ("\t" if "|" in x[0] else "\u00a0") * len(x[0]), text)


def _sections(layout: Layout) -> Iterator[tuple[str, list[Block]]]:
    """Each run of paragraphs with the headings above it. A heading with none is its own."""
    text, above, run = layout.text, dict[int, Block](), list[Block]()
    for block in (*filter(None, (_trimmed(text, x) for x in layout.blocks)), Block(0, 0, 1)):
        if not block.level:
            run.append(block)
            continue
        childless = [x for x in list(above.values())[-1:] if x.level >= block.level]
        headings = "\n".join(text[x.start : x.end][:_HEADING] for x in above.values())
        yield headings, run or childless
        above = {level: x for level, x in above.items() if level < block.level}
        states = _STATEMENT.search(text[block.start : block.end][:_HEADING])
        above[block.level], run = block, [block] if states else []


def _trimmed(text: str, block: Block) -> Block | None:
    part = text[block.start : block.end]
    start = block.end - len(part.lstrip())
    return Block(start, start + len(part.strip()), block.level) if has_words(part) else None


def _joined(text: str, blocks: list[Block]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for start, end in (piece for block in blocks for piece in _pieces(text, block)):
        first, last = spans[-1] if spans else (-_JOINED, 0)
        leaning = min(last - first, end - start) < _SHORT or text[last - 1] == ":"
        if leaning and end - first <= _JOINED:
            spans[-1] = first, end
        else:
            spans.append((start, end))
    return spans


def _pieces(text: str, block: Block) -> Iterator[tuple[int, int]]:
    """A long paragraph in even parts, cut at a sentence's end, or else at a line's or a word's."""
    start, end, _ = block
    while end - start > _LONGEST:
        part = text[start : start + (end - start) // -((start - end) // _LONGEST)]
        cuts = sentences(part)[-1][0], part.rfind("\n") + 1, part.rfind(" ") + 1, len(part)
        cut = next(x for x in cuts if x > len(part) // 2)
        if has_words(part[:cut]):
            yield start, start + cut
        start += cut
    if has_words(text[start:end]):
        yield start, end
