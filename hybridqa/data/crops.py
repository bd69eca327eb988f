"""Short parts of a passage around its answer, which cost less to train on than all of it."""

import numpy as np

SENTENCE_ENDS = frozenset(".?!")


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
