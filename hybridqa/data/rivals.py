"""Passages that look as if they answer a question, and do not.

A long context is read in windows under one softmax. Only against a rival does a model learn to keep
its scores low in a window that lacks the answer.
"""

from collections.abc import Sequence

import numpy as np

_REACH = 20  # passages on either side, which in most files are about the same subject


class Rivals:
    def __init__(self, passages: Sequence[np.ndarray], forms: np.ndarray) -> None:
        """A passage for each question, and for each word a number that its spellings share."""
        fresh = [i == 0 or x is not passages[i - 1] for i, x in enumerate(passages)]
        self._passages = [x for x, new in zip(passages, fresh, strict=True) if new]
        self._places, self._forms = np.cumsum(fresh) - 1, forms

    def choose(
        self, example: int, question: np.ndarray, answer: np.ndarray, words: int, draw: float
    ) -> np.ndarray | None:
        """At most `words` words of a nearby passage; likelier, the more it shares with `question`.

        `draw`, from 0 up to 1, chooses. None if every nearby passage has all the answer's words.
        """
        place, asked, answer = self._places[example], self._forms[question], self._forms[answer]
        near = self._passages[max(0, place - _REACH) : place + _REACH + 1]
        forms = [self._forms[passage] for passage in near]
        free = [i for i, x in enumerate(forms) if not (x[:, None] == answer).any(axis=0).all()]
        if not free:
            return None
        shared = np.stack([(x[:words, None] == asked).any(axis=0) for x in forms])
        rarity = np.log(len(near) / shared.sum(axis=0).clip(min=1))
        ranked = sorted(free, key=(-(shared @ rarity)).__getitem__)
        return near[ranked[int(draw**3 * len(ranked))]][:words]
