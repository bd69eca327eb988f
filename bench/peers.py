"""Transformer readers as one would deploy them on a CPU: optimised and in int8, on ONNX Runtime."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

from hybridqa.base.cache import cache_folder
from hybridqa.base.hub import HubModel

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
_UNCASED = "sentence-transformers/all-MiniLM-L6-v2"  # for BERT's uncased tokenizer
_MOST_PIECES = 30  # in an answer


class Peer(NamedTuple):
    width: int
    # Of a BERT that is built here with random weights, which take the same time as trained ones.
    layers: int = 0
    inner_width: int = 0


PEERS = {"TinyBERT-4": Peer(312, 4, 1200), "MiniLM-L6": Peer(384, 6, 1536), "DistilBERT": Peer(768)}


def int8_peer(name: str) -> Callable[[str, str], str]:
    """Answers from one window of 512 pieces, with no padding, on as many threads as torch has."""
    import tokenizers

    runtime = pytest.importorskip("onnxruntime")
    if not (path := cache_folder() / "peers" / f"{name.lower()}-int8.onnx").exists():
        _export(PEERS[name], path)
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    settings.add_session_config_entry("session.force_spinning_stop", "1")  # for the next contestant
    session = runtime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    definition = HubModel(_UNCASED if PEERS[name].layers else DISTILBERT).file("tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(str(definition))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512, strategy="only_second")

    def answer(question: str, context: str) -> str:
        pieces = tokenizer.encode(question, context)
        skipped = pieces.sequence_ids.index(1)
        start, end = (x[0, skipped:-1] for x in session.run(None, {"ids": np.array([pieces.ids])}))
        first = int(start.argmax())
        last = first + int(end[first : first + _MOST_PIECES].argmax())
        offsets = pieces.offsets
        return context[offsets[skipped + first][0] : offsets[skipped + last][1]]

    return answer


def _model(peer: Peer) -> Any:
    transformers = pytest.importorskip("transformers")
    kind, eager = transformers.AutoModelForQuestionAnswering, {"attn_implementation": "eager"}
    if not peer.layers:
        return kind.from_pretrained(DISTILBERT, **eager, use_kernels=False)
    sizes = {"hidden_size": peer.width, "intermediate_size": peer.inner_width}
    return kind.from_config(
        transformers.BertConfig(num_hidden_layers=peer.layers, **sizes), **eager
    )


def _export(peer: Peer, path: Path) -> None:
    pytest.importorskip("onnx")
    optimizer = pytest.importorskip("onnxruntime.transformers.optimizer")
    quantization = pytest.importorskip("onnxruntime.quantization")
    model = _model(peer).eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        plain, fused, small = (f"{folder}/{name}.onnx" for name in ("plain", "fused", "small"))
        ids, axes = torch.ones(1, 9, dtype=torch.int64), {"ids": {1: "pieces"}}
        torch.onnx.export(
            model, (ids,), plain, input_names=["ids"], dynamic_axes=axes, dynamo=False
        )
        optimizer.optimize_model(plain, "bert", 12, peer.width).save_model_to_file(fused)
        # Seven-bit weights, since eight saturate the products of a CPU that lacks VNNI.
        options = {"per_channel": True, "reduce_range": True}
        quantization.quantize_dynamic(
            fused, small, **options, extra_options={"DefaultTensorType": 1}
        )
        Path(small).rename(path)
