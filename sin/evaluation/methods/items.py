"""The vectors that methods work on: of a data set's items, and of its labels' names."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from sin.data.dataset import Dataset
from sin.data.files import numbered_lines
from sin.encoders import Encoder, SentenceEncoder, encode_items
from sin.errors import SinError
from sin.labels import label_id
from sin.models.past_labels.mentions import Mentions
from sin.models.training_data import check_items
from sin.progress import Track

log = logging.getLogger(__name__)

# About the length of a GloVe vector. The levels have unit length, so this bounds their logits.
_LENGTH = 6.0
_SHARED = 0.5
_ITEMS_A_PASS = 512


@dataclass(frozen=True)
class EncodedDataset:
    """A data set as methods see it: encoded once, and without its truth."""

    text: bool
    inputs: Tensor  # (items, inputs)
    mentions: Tensor  # (items, labels)
    name_vectors: Tensor  # (labels, label_width)
    label_columns: dict[str, int]
    name_encoder: SentenceEncoder
    encoder: Encoder  # of the items

    @classmethod
    def encode(
        cls,
        data: Dataset,
        encoder: Encoder,
        name_encoder: SentenceEncoder,
        track: Track,
        by_parts: bool = False,
    ) -> "EncodedDataset":
        """Encode the items and the labels' names.

        `by_parts` gives the same vectors, and leaves in an encoder's cache what a built-in model
        reads.
        """
        check_items(data.contents, encoder)
        if by_parts:
            starts = track(range(0, len(data.contents), _ITEMS_A_PASS), "Encoding items")
            passes = (encoder.encode_parts(data.contents[x : x + _ITEMS_A_PASS]) for x in starts)
            inputs = torch.cat([each.vectors for each in passes])
        else:
            inputs = encode_items(data.contents, encoder, track)
        return cls(
            text=data.width is None,
            inputs=inputs,
            mentions=Mentions(data.labels).find(data.contents).to(inputs.device),
            name_vectors=name_encoder.encode_names(data.labels),
            label_columns={label: column for column, label in enumerate(data.labels)},
            name_encoder=name_encoder,
            encoder=encoder,
        )

    def columns(self, labels: Sequence[str]) -> list[int]:
        return [self.label_columns[label] for label in labels]

    def names(self, labels: Sequence[str]) -> Tensor:
        """Look up the (labels, label_width) vectors of these labels' names."""
        return self.name_vectors[self.columns(labels)]


def like_word_vectors(items: EncodedDataset, past: Sequence[str]) -> Tensor:
    """Make (labels, label_width + 1) label vectors for the paper's methods.

    They are the names, centred, with one coordinate that all share. The paper has no bias anywhere:
    what all word vectors have in common does that job.
    """
    centred = normalize(items.name_vectors - items.names(past).mean(0), dim=1)
    return pad(centred, (0, 1), value=_SHARED) * _LENGTH


def read_word_vectors(source: Path, labels: Sequence[str]) -> Tensor:
    """Read (labels, width) label vectors from a GloVe or word2vec text file.

    A label that the file lacks gets the mean of its words, or else that of the other labels.
    """
    parts = {label: re.findall(r"[^\W_]+", label_id(label)) for label in labels}
    found = _read(source, {*map(label_id, labels), *(w for ws in parts.values() for w in ws)})
    vectors = {}
    for label, words in parts.items():
        known = [label_id(label)] if label_id(label) in found else [w for w in words if w in found]
        if known:
            vectors[label] = torch.stack([found[word] for word in known]).mean(0)
    if not vectors:
        raise SinError(
            f"{source} has a vector for none of the labels, such as {labels[0]!r}: "
            "give a GloVe or word2vec text file, with a word and its numbers on each line"
        )
    if missing := [label for label in labels if label not in vectors]:
        log.warning("%s has no vector for %d labels, such as %r", source, len(missing), missing[0])
    mean = torch.stack(list(vectors.values())).mean(0)
    return torch.stack([vectors.get(label, mean) for label in labels])


def _read(source: Path, wanted: set[str]) -> dict[str, Tensor]:
    """Read the wanted words' vectors. The first spelling wins, since frequent ones come first."""
    found: dict[str, Tensor] = {}
    width = 0
    for number, line in numbered_lines(source):
        if number == 1 and re.fullmatch(r"\d+ \d+", line):  # word2vec's header
            continue
        width = width or len(line.split()) - 1
        word = label_id(line.split(None, 1)[0])
        if word not in wanted or word in found:
            continue
        fields = line.split()[1:]
        if len(fields) > width and not _is_number(fields[0]):  # a phrase that starts with the word
            continue
        if not fields or len(fields) != width or not all(map(_is_number, fields)):
            raise SinError(f"{source}, line {number}: expected a word and {width or 'its'} numbers")
        found[word] = torch.tensor([float(field) for field in fields])
    return found


def _is_number(field: str) -> bool:
    try:
        return abs(float(field)) < 1e30
    except ValueError:
        return False
