"""Answers questions about a text with a trained model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hybridqa._errors import InputError
from hybridqa.data.batches import collate
from hybridqa.data.questions import QuestionFile
from hybridqa.data.spellings import spelling_table
from hybridqa.data.tokenizer import Tokens, has_words, tokenize
from hybridqa.data.vocabulary import Lexicon, WordVectors
from hybridqa.models import decoding as rules
from hybridqa.models.config import MAX_PASSAGE_WORDS, NetworkConfig
from hybridqa.models.hybrid import HybridNetwork
from hybridqa.models.placement import choose_device, place
from hybridqa.models.reader_folder import BUNDLED, load_model

__all__ = ["Reader"]

_MAX_CHARACTERS = {"question": 10_000, "context": 5_000_000}
_OVERLAP = 128  # words that neighbouring windows share
_CHUNK_WORDS = 150_000  # questions are answered this many words at a time, which bounds memory
_BATCH_WORDS = 4096

_Folder = str | os.PathLike[str]
_Answer = dict[str, Any]


class _Query(NamedTuple):
    question: list[str]
    context: str
    tokens: Tokens


class Reader:
    """A trained model or an ensemble. Make one with `Reader.load`; threads may share it."""

    def __init__(self, members: Sequence[tuple[HybridNetwork, WordVectors]]) -> None:
        self._members = members

    @classmethod
    def load(
        cls,
        path: _Folder | Sequence[_Folder] | None = None,
        device: torch.device | str | None = None,
        backend: str = "auto",
    ) -> "Reader":
        """Opens a model folder, or with none the bundled model, which reads English.

        A list of folders is an ensemble that averages probabilities.
        """
        path = BUNDLED if path is None else path
        folders = [path] if isinstance(path, str | os.PathLike) else list(path)
        if not folders:
            raise InputError("the list of models is empty; give None for the bundled model")
        chosen = choose_device(device)
        models = (load_model(Path(folder).expanduser(), backend) for folder in folders)
        return cls([(place(network, chosen), vectors) for network, vectors in models])

    def __call__(
        self,
        question: str | Sequence[str],
        context: str | Sequence[str],
        *,
        top_k: int = 1,
        max_answer_len: int = 16,
        decoding: str = "span",
    ) -> Any:
        """`{"answer", "score", "start", "end"}`, where `context[start:end] == answer`.

        `score` is the start's probability times the end's. `top_k > 1` gives a list of these, best
        first. A list of questions, of contexts or of both gives one result for each.

        `decoding="span"` takes the best span of at most `max_answer_len` words. `"argmax"` takes
        the likeliest start and end, and answers `""` when the end comes first.
        """
        _check_options(top_k, max_answer_len, decoding)
        questions, contexts = _texts("question", question), _texts("context", context)
        if isinstance(question, str):
            questions *= len(contexts)
        elif isinstance(context, str):
            contexts *= len(questions)
        if len(questions) != len(contexts):
            raise InputError(f"got {len(questions)} questions but {len(contexts)} contexts")
        for text in questions:
            _check_positions("the question", text, self._configs())
        found = self._answer(zip(questions, contexts, strict=True), top_k, max_answer_len, decoding)
        results = [answers if top_k > 1 else answers[0] for answers in found]
        return results[0] if isinstance(question, str) and isinstance(context, str) else results

    def _windows(self, question: list[str], passage: Tokens) -> list[rules.Window]:
        return self._read([_Query(question, "", passage)])[0]

    def _configs(self) -> list[NetworkConfig]:
        return [network.config for network, _ in self._members]

    def _predict(
        self, file: QuestionFile, max_answer_len: int = 16, decoding: str = "span"
    ) -> Iterator[tuple[str, str]]:
        """Each question's id and answer, in order. An empty question or context gets `""`."""
        _check_options(1, max_answer_len, decoding)
        check_lengths(file, self._configs())
        pairs = ((e.question, e.context) for e in file.examples if not e.is_empty)
        found = self._answer(pairs, 1, max_answer_len, decoding)
        for example in file.examples:
            yield example.id, "" if example.is_empty else next(found)[0]["answer"]

    def _answer(
        self, pairs: Iterable[tuple[str, str]], top_k: int, max_answer_len: int, decoding: str
    ) -> Iterator[list[_Answer]]:
        for chunk in _chunks(pairs):
            for query, windows in zip(chunk, self._read(chunk), strict=True):
                if decoding == "argmax":
                    spans = [rules.argmax_span(windows)]
                else:
                    spans = rules.best_spans(windows, top_k, max_answer_len)
                yield [_cut_out(query, span) for span in spans]

    def _read(self, queries: list[_Query]) -> list[list[rules.Window]]:
        """Each query's windows, with their probabilities averaged over the ensemble."""
        lexicon = Lexicon()
        passages: list[np.ndarray] = []
        questions: list[np.ndarray] = []
        layouts = []
        for query in queries:
            words = lexicon.encode(query.tokens.words)
            offsets = rules.window_offsets(len(words), MAX_PASSAGE_WORDS, _OVERLAP)
            layouts.append((offsets, slice(len(passages), len(passages) + len(offsets))))
            passages += (words[offset : offset + MAX_PASSAGE_WORDS] for offset in offsets)
            questions += [lexicon.encode(query.question)] * len(offsets)
        members = [
            _logits(network, vectors, list(lexicon), passages, questions)
            for network, vectors in self._members
        ]
        windows = []
        for offsets, rows in layouts:
            each = [rules.joint_softmax(np.stack(logits[rows])) for logits in members]
            windows.append(list(map(rules.Window, offsets, np.mean(each, axis=0))))
        return windows


def check_lengths(file: QuestionFile, configs: Sequence[NetworkConfig]) -> None:
    """Refuses a file with a text that is too long to answer, before any work is done on it."""
    for example in file.examples:
        for kind, text in (("question", example.question), ("context", example.context)):
            if len(text) > _MAX_CHARACTERS[kind]:
                raise _too_long(f"{file.path}: the {kind} of {example.id!r}", kind, text)
        _check_positions(f"{file.path}: the question of {example.id!r}", example.question, configs)


def _check_positions(name: str, question: str, configs: Sequence[NetworkConfig]) -> None:
    limited = len(question) > MAX_PASSAGE_WORDS and any(c.encoder != "gru" for c in configs)
    if limited and (words := len(tokenize(question).words)) > MAX_PASSAGE_WORDS:
        raise InputError(f"{name} has {words:,} words; this model reads {MAX_PASSAGE_WORDS}")


@torch.inference_mode()
def _logits(
    network: HybridNetwork,
    vectors: WordVectors,
    words: list[str],
    passages: list[np.ndarray],
    questions: list[np.ndarray],
) -> list[np.ndarray]:
    """`[2, words]` for each passage, computed in batches of like length."""
    table = vectors.table_for(words).to(next(network.parameters()).device)
    spellings = spelling_table(words).to(table.device) if network.config.word_flags else None
    budget = _BATCH_WORDS * (1 if table.is_cpu else 8)
    lengths = [max(len(p), len(q)) for p, q in zip(passages, questions, strict=True)]
    order = sorted(range(len(passages)), key=lengths.__getitem__, reverse=True)
    found: dict[int, np.ndarray] = {}
    while len(found) < len(order):
        done = len(found)
        group = order[done : done + max(1, budget // lengths[order[done]])]
        texts = [passages[i] for i in group], [questions[i] for i in group]
        batch = collate(table, *texts, spellings=spellings)
        logits = torch.stack(network(batch), dim=1).cpu().numpy()
        if not np.isfinite(logits).all():
            raise InputError("the model gives scores that are not finite: it is damaged")
        for i, row in zip(group, logits, strict=True):
            found[i] = row[:, : len(passages[i])]
    return [found[i] for i in range(len(order))]


def _chunks(pairs: Iterable[tuple[str, str]]) -> Iterator[list[_Query]]:
    chunk: list[_Query] = []
    words, previous = 0, None
    for question, context in pairs:
        if context != previous:
            previous, tokens = context, tokenize(context)
        chunk.append(_Query(tokenize(question).words, context, tokens))
        words += len(tokens.words) + len(chunk[-1].question)
        if words >= _CHUNK_WORDS:
            yield chunk
            chunk, words = [], 0
    if chunk:
        yield chunk


def _cut_out(query: _Query, span: rules.Span) -> _Answer:
    start = query.tokens.starts[span.first]
    end = query.tokens.end(span.last) if span.last >= span.first else start
    return {"answer": query.context[start:end], "score": span.score, "start": start, "end": end}


def _texts(kind: str, given: str | Sequence[str]) -> list[str]:
    single = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    texts: list[Any] = [given] if single else list(given)
    for index, text in enumerate(texts):
        name = f"the {kind}" if single else f"{kind}[{index}]"
        if not isinstance(text, str):
            raise TypeError(f"{name} must be a str, not {type(text).__name__}")
        if len(text) > _MAX_CHARACTERS[kind]:
            raise _too_long(name, kind, text)
        if not has_words(text):
            raise InputError(f"{name} is empty")
    return texts


def _too_long(name: str, kind: str, text: str) -> InputError:
    return InputError(
        f"{name} has {len(text):,} characters; the limit is {_MAX_CHARACTERS[kind]:,}"
    )


def _check_options(top_k: int, max_answer_len: int, decoding: str) -> None:
    for name, value in (("top_k", top_k), ("max_answer_len", max_answer_len)):
        if not isinstance(value, int | np.integer) or value < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    if decoding not in rules.RULES:
        raise InputError(f"decoding must be {' or '.join(rules.RULES)}, not {decoding!r}")
    if decoding == "argmax" and top_k > 1:
        raise InputError("argmax decoding gives one answer; use span decoding for the top k")
