"""The examples that training can use, as word numbers and answer positions."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from hybridqa.data.batches import collate, shuffled_groups
from hybridqa.data.crops import SENTENCE_ENDS, cropped
from hybridqa.data.questions import Example
from hybridqa.data.rivals import Rivals
from hybridqa.data.selection import trainable
from hybridqa.data.spellings import LOWER_CASE, spelling_table
from hybridqa.data.tally import Tally
from hybridqa.data.vocabulary import Lexicon, WordVectors
from hybridqa.models.batch import Batch
from hybridqa.models.config import MAX_PASSAGE_WORDS


class TrainingSet:
    def __init__(
        self, examples: Iterable[Example], vectors: WordVectors, device: torch.device | str = "cpu"
    ) -> None:
        self.tally = Tally()
        self.passages: list[np.ndarray] = []
        self.questions: list[np.ndarray] = []
        self.answers: list[tuple[int, int]] = []
        lexicon = Lexicon()
        previous = None
        for words, question, answer in trainable(examples, self.tally):
            if words is not previous:
                previous, passage = words, lexicon.encode(words)
            self.passages.append(passage)
            self.questions.append(lexicon.encode(question))
            self.answers.append(answer)
        self.words = list(lexicon)
        self.table = vectors.table_for(self.words).to(device)
        self.spellings = spelling_table(self.words).to(device)
        self._ends = np.array([word in SENTENCE_ENDS for word in self.words], bool)
        forms = self.spellings[:, LOWER_CASE].cpu().numpy()
        self._rivals = Rivals(self.passages, forms, self._ends)
        self.lengths = torch.tensor([len(passage) for passage in self.passages])

    def __len__(self) -> int:
        return len(self.answers)

    def batch(self, group: list[int], crop: int = 0, rivals: float = 0.0) -> Batch:
        """With passages cut to `crop` words, and a rival for that share of the examples.

        Both draw from torch's generator, whose state a checkpoint keeps.
        """
        words = crop or MAX_PASSAGE_WORDS
        parts = {i: cropped(self.passages[i], self._ends, self.answers[i], words) for i in group}
        longest = max(len(passage) for passage, _ in parts.values())
        found = self._rivals_for(group[: math.ceil(rivals * len(group))], longest)
        group = sorted(group, key=lambda i: i not in found)
        passages = [parts[i][0] for i in group] + list(found.values())
        questions = [self.questions[i] for i in (*group, *found)]
        answers = [parts[i][1] for i in group]
        return collate(self.table, passages, questions, answers, self.spellings)

    def batches(self, size: int, *, seed: int, epoch: int) -> Iterator[Batch]:
        """One epoch, for one process."""
        return map(self.batch, shuffled_groups(self.lengths, size, seed, epoch))

    def _rivals_for(self, examples: list[int], words: int) -> dict[int, np.ndarray]:
        found = {}
        for i in examples:
            first, last = self.answers[i]
            texts = self.questions[i], self.passages[i][first : last + 1]
            if (rival := self._rivals.choose(i, *texts, words)) is not None:
                found[i] = rival
        return found
