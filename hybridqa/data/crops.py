"""Short parts of a passage around its answer, which cost less to train on than all of it."""

import numpy as np
import torch

SENTENCE_ENDS = frozenset(".?!")


def cropped(
    passage: np.ndarray, ends: np.ndarray, answer: tuple[int, int], words: int
) -> tuple[np.ndarray, tuple[int, int]]:
    """The part, and the answer's place in it. `ends` marks the lexicon's sentence ends."""
    first, last = answer
    words = max(words, last + 1 - first)
    if words >= len(passage):
        return passage, answer
    start = crop_start(ends[passage], answer, words, torch.rand(()).item())
    return passage[start : start + words], (first - start, last - start)


def crop_start(ends: np.ndarray, answer: tuple[int, int], words: int, draw: float) -> int:
    """Where `words` words begin that hold the answer's sentences, or else lie within those.

    `ends` marks the passage's words that end a sentence. `draw`, from 0 up to 1, chooses.
    """
    first, last = answer
    before, after = np.flatnonzero(ends[:first]), np.flatnonzero(ends[last:])
    opening = before[-1] + 1 if len(before) else 0
    closing = last + after[0] + 1 if len(after) else len(ends)
    low, high = sorted((closing - words, opening))
    low, high = max(low, last + 1 - words, 0), min(high, first, len(ends) - words)
    return int(low + draw * (high - low + 1))
