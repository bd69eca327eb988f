"""The examples that training can use, as word numbers and answer positions."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from hybridqa.data.batches import collate, shuffled_groups
from hybridqa.data.questions import Example
from hybridqa.data.tally import Tally
from hybridqa.data.tokenizer import Tokens, tokenize
from hybridqa.data.vocabulary import Lexicon, WordVectors
from hybridqa.models.batch import Batch

MAX_PASSAGE_WORDS = 450
MAX_QUESTION_WORDS = 30

UNLABELLED = "left out of training, as no answers are given"
UNANSWERABLE = "left out of training as unanswerable"
LONG_PASSAGE = f"left out of training, as the context passes {MAX_PASSAGE_WORDS} words"
LONG_QUESTION = f"questions cut to {MAX_QUESTION_WORDS} words for training"


class TrainingSet:
    def __init__(
        self, examples: Iterable[Example], vectors: WordVectors, device: torch.device | str = "cpu"
    ) -> None:
        self.tally = Tally()
        self.passages: list[np.ndarray] = []
        self.questions: list[np.ndarray] = []
        self.answers: list[tuple[int, int]] = []
        lexicon = Lexicon()
        context = None
        for example in examples:
            if not example.answers:
                self.tally.add(UNLABELLED if example.answers is None else UNANSWERABLE, example.id)
            if example.span is None or example.is_empty:  # the file's own tally has the rest
                continue
            if example.context != context:  # a passage's questions follow one another
                context, tokens = example.context, tokenize(example.context)
                fits = len(tokens.words) <= MAX_PASSAGE_WORDS
                passage = lexicon.encode(tokens.words if fits else ())
            if not fits:
                self.tally.add(LONG_PASSAGE, example.id)
                continue
            question = tokenize(example.question).words
            if len(question) > MAX_QUESTION_WORDS:
                self.tally.add(LONG_QUESTION, example.id)
            self.passages.append(passage)
            self.questions.append(lexicon.encode(question[:MAX_QUESTION_WORDS]))
            self.answers.append(covering_words(tokens, *example.span))
        self.words = list(lexicon)
        self.table = vectors.table_for(self.words).to(device)

    def __len__(self) -> int:
        return len(self.answers)

    def batches(self, size: int, *, seed: int, epoch: int, skip: int = 0) -> Iterator[Batch]:
        """One epoch, less its first `skip` batches."""
        lengths = torch.tensor([len(passage) for passage in self.passages])
        for group in shuffled_groups(lengths, size, seed, epoch)[skip:]:
            yield collate(
                self.table,
                [self.passages[i] for i in group],
                [self.questions[i] for i in group],
                [self.answers[i] for i in group],
            )


def covering_words(tokens: Tokens, start: int, end: int) -> tuple[int, int]:
    """The first and the last word that overlap the characters from `start` up to `end`."""
    first = bisect_right(tokens.starts, start) - 1
    if first < 0 or tokens.end(first) <= start:
        first += 1
    return first, bisect_left(tokens.starts, end) - 1
