"""Passages that look as if they answer a question, and do not.

A long context is read in windows under one softmax. Only against a rival does a model learn to keep
its scores low in a window that lacks the answer.
"""

from collections.abc import Sequence

import numpy as np
import torch

from hybridqa.data.crops import cropped

_REACH = 20  # passages on either side, which in most files are about the same subject


class Rivals:
    def __init__(self, passages: Sequence[np.ndarray], forms: np.ndarray, ends: np.ndarray) -> None:
        """For each word, `forms` numbers its lower case, and `ends` says if it ends a sentence."""
        fresh = [i == 0 or x is not passages[i - 1] for i, x in enumerate(passages)]
        self._passages = [x for x, new in zip(passages, fresh, strict=True) if new]
        self._places, self._forms, self._ends = np.cumsum(fresh) - 1, forms, ends

    def choose(
        self, example: int, question: np.ndarray, answer: np.ndarray, words: int
    ) -> np.ndarray | None:
        """At most `words` words of a nearby passage; likelier, the more it shares with `question`.

        It is cut as a true passage is, around a word of the question, so the cut gives nothing
        away. None if every nearby passage has all the answer's words.
        """
        place, asked, answer = self._places[example], self._forms[question], self._forms[answer]
        near = self._passages[max(0, place - _REACH) : place + _REACH + 1]
        forms = [self._forms[passage] for passage in near]
        free = [i for i, x in enumerate(forms) if not (x[:, None] == answer).any(axis=0).all()]
        if not free:
            return None
        matches = [x[:, None] == asked for x in forms]
        shared = np.stack([x.any(axis=0) for x in matches])
        rarity = np.log(len(near) / shared.sum(axis=0).clip(min=1))
        ranked = sorted(free, key=(-(shared @ rarity)).__getitem__)
        chosen = ranked[int(torch.rand(()).item() ** 3 * len(ranked))]
        rarest = int((matches[chosen] @ rarity).argmax())
        return cropped(near[chosen], self._ends, (rarest, rarest), words)[0]
