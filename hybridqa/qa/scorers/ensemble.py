"""Several scorers as one."""

from collections.abc import Callable, Sequence

import numpy as np

from hybridqa.base.errors import InputError
from hybridqa.qa.network.model import Model
from hybridqa.qa.scorers.scorer import Scorer, Scoring, Texts, joint_softmax


class Ensemble:
    """Its logits are the logarithm of its members' mean probabilities."""

    def __init__(self, members: Sequence[Scorer]) -> None:
        self._members = members
        self.longest_question = min(
            filter(None, (x.longest_question for x in members)), default=None
        )

    def model(self) -> Model:
        raise InputError("an ensemble cannot be saved as one model: save each of its members")

    def prepare(self, texts: Texts) -> Scoring:
        members = [member.prepare(texts) for member in self._members]

        def score(check_stop: Callable[[], None]) -> list[np.ndarray]:
            found, logits = [member(check_stop) for member in members], []
            for rows in texts.contexts:
                windows = zip(*(joint_softmax(x[rows]) for x in found), strict=True)
                with np.errstate(divide="ignore"):
                    logits += [np.log(np.mean(opinions, axis=0)) for opinions in windows]
            return logits

        return score
