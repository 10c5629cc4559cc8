"""The fastest other ways to run our default encoder, each under a logistic regression a label."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from scipy.special import expit
from tokenizers import Tokenizer

from sin.defaults import DEFAULT_ENCODER

CUT = 0.5
PeerEncoder = Literal["int8-export", "openvino", "model2vec"]
Encode = Callable[[Sequence[str]], NDArray[np.float32]]

_EXPORTS = "Xenova/all-MiniLM-L6-v2"
_MOST_TOKENS = 256
_TOKENS_A_BATCH = 512  # on long texts, far faster than the usual batches of 32 texts


def distil(folder: Path) -> None:
    """Distil our default encoder into a static one, with the library's settings."""
    from model2vec.distill import distill

    distill(DEFAULT_ENCODER, device="cpu").save_pretrained(folder)


def load(kind: PeerEncoder, distilled: str) -> Encode:
    """Load an encoder. Only model2vec reads the folder `distilled`."""
    threads = len(os.sched_getaffinity(0))
    if kind == "model2vec":
        from model2vec import StaticModel

        return StaticModel.from_pretrained(distilled).encode
    if kind == "openvino":
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so it sends none
        import openvino

        options = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        path = hf_hub_download(_EXPORTS, "onnx/model.onnx")
        return _Export(openvino.Core().compile_model(path, "CPU", options)).encode
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    path = hf_hub_download(_EXPORTS, "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(path, settings)
    return _Export(lambda inputs: session.run(None, inputs)).encode


class _Export:
    """An ONNX export, which `run` computes, on batches of texts that are sorted by length."""

    def __init__(self, run: Callable[[dict[str, Any]], Any]) -> None:
        self._run = run
        self._tokenizer = Tokenizer.from_file(hf_hub_download(_EXPORTS, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        tokens = [each.ids for each in self._tokenizer.encode_batch_fast(list(texts))]
        lengths = np.array(list(map(len, tokens)))
        order, sums = lengths.argsort(), []
        batches = zip(lengths[order].cumsum() // _TOKENS_A_BATCH, order, strict=True)
        for _, batch in groupby(batches, lambda pair: pair[0]):
            rows = [row for _, row in batch]
            mask = np.arange(lengths[rows].max()) < lengths[rows, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = [token for row in rows for token in tokens[row]]
            inputs = {"input_ids": ids, "attention_mask": mask * 1, "token_type_ids": ids * 0}
            sums.append((self._run(inputs)[0] * mask[..., None]).sum(1))
        vectors = np.vstack(sums)[order.argsort()]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class LogisticTagger:
    """Each label's examples against the unlabelled texts. All heads are one matrix."""

    def __init__(
        self, encode: Encode, shots: Mapping[str, Sequence[str]], unlabelled: Sequence[str]
    ) -> None:
        from sklearn.linear_model import LogisticRegression

        self._encode = encode
        others, heads = encode(unlabelled), []
        for examples in shots.values():
            vectors = np.vstack([encode(examples), others])
            truth = np.arange(len(vectors)) < len(examples)
            heads.append(LogisticRegression(class_weight="balanced").fit(vectors, truth))
        self._weights = np.vstack([x.coef_ for x in heads]).T.astype(np.float32)
        self._bias = np.concatenate([x.intercept_ for x in heads]).astype(np.float32)

    def scores(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Compute the (texts, labels) probabilities."""
        return expit(self._encode(texts) @ self._weights + self._bias)
