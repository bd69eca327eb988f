"""The examples that training can use, as arrays of word numbers and answer positions."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from hybridqa.base.tally import Tally
from hybridqa.ops.padding import pad_rows
from hybridqa.qa.network.batch import Batch
from hybridqa.qa.network.config import MAX_PASSAGE_WORDS
from hybridqa.qa.questions.files import Example
from hybridqa.qa.train.crops import SENTENCE_ENDS, Passages
from hybridqa.qa.train.rivals import Rivals
from hybridqa.qa.train.selection import trainable
from hybridqa.text.lexicon import Lexicon
from hybridqa.text.spellings import LOWER_CASE, spelling_table
from hybridqa.text.vocabulary import WordVectors
from hybridqa.training.batches import shuffled_groups


class TrainingSet:
    def __init__(
        self, examples: Iterable[Example], vectors: WordVectors, device: torch.device | str = "cpu"
    ) -> None:
        self.tally = Tally()
        passages, questions, answers = [], [], []
        lexicon = Lexicon()
        previous = None
        for words, question, answer in trainable(examples, self.tally):
            if words is not previous:
                previous = words
                passages.append(lexicon.encode(words))
            questions.append(lexicon.encode(question))
            answers.append((len(passages) - 1, *answer))
        self.words = list(lexicon)
        self.table = torch.from_numpy(vectors.table_for(self.words)).to(device)
        spellings = spelling_table(self.words)
        self.spellings = torch.from_numpy(spellings).to(device)
        ends = np.array([word in SENTENCE_ENDS for word in self.words], bool)
        self._passages = Passages(passages, ends)
        self._rivals = Rivals(self._passages, spellings[:, LOWER_CASE])
        self._questions, self._question_lengths = (x.numpy() for x in pad_rows(questions))
        located = np.array(answers, np.int64).reshape(-1, 3)
        self._places = located[:, 0]  # each example's passage
        self._spans = located[:, 1:] + self._passages.bounds[self._places, None]
        self.lengths = torch.from_numpy(self._passages.lengths[self._places])

    def __len__(self) -> int:
        return len(self._places)

    def batch(self, group: list[int], crop: int = 0, rivals: float = 0.0) -> Batch:
        """With passages cut to `crop` words, and a rival for that share of the examples.

        Both draw from torch's generator, whose state a checkpoint keeps.
        """
        examples, cut = np.array(group), crop or MAX_PASSAGE_WORDS
        spans = self._spans[examples]
        starts, lengths = self._passages.cropped(
            self._places[examples], spans[:, 0], spans[:, 1], cut
        )
        answers = spans - starts[:, None]
        if wanted := math.ceil(rivals * len(group)):
            found, rival_starts, rival_lengths = self._rivals_for(examples[:wanted], lengths.max())
            order = np.concatenate([found, np.delete(np.arange(len(group)), found)])
            examples, answers = examples[np.concatenate([order, found])], answers[order]
            starts = np.concatenate([starts[order], rival_starts])
            lengths = np.concatenate([lengths[order], rival_lengths])
        passage = self._passages.rows(starts, lengths, 0).astype(np.int64)
        question_lengths = self._question_lengths[examples]
        question = self._questions[examples, : question_lengths.max()]
        arrays = passage, question, lengths, question_lengths, answers
        texts = (torch.from_numpy(x) for x in arrays)
        return Batch._make([self.table, *texts, self.spellings]).to(self.table.device)

    def batches(self, size: int, *, seed: int, epoch: int) -> Iterator[Batch]:
        """One epoch, for one process."""
        return map(self.batch, shuffled_groups(self.lengths, size, seed, epoch))

    def _rivals_for(self, examples: np.ndarray, words: int) -> tuple[np.ndarray, ...]:
        lengths, (first, last) = self._question_lengths[examples], self._spans[examples].T
        columns = np.arange(lengths.max())
        questions = np.where(
            columns < lengths[:, None], self._questions[examples, : len(columns)], -1
        )
        answers = self._passages.rows(first, last + 1 - first, -1)
        return self._rivals.choose(self._places[examples], questions, answers, words)
