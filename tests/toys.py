"""The smallest encoder and the smallest kind of model. CONTRIBUTING.md quotes them."""

import re
import zlib

import numpy as np
import torch
from torch.nn.functional import normalize

from sin.device import pick_device
from sin.encoders import SentenceEncoder, load_encoder
from sin.folder import Config
from sin.heads import Decisions, Head, Reasons
from sin.model import Model
from sin.models.kinds import Kind


class HashedWords(SentenceEncoder):
    def __init__(self, source, device):
        self.source, self.device, self.width, self.digest = source, device, 32, "crc32 32"

    def encode(self, contents):
        sums = torch.zeros(len(contents), self.width)
        for row, text in enumerate(contents):
            for word in re.findall(r"\w+", text.lower()):
                seeded = torch.Generator().manual_seed(zlib.crc32(word.encode()))
                sums[row] += torch.randn(self.width, generator=seeded)
        return normalize(sums, dim=1).to(self.device), [False] * len(contents)


class MeanModel(Model):
    def past_heads(self):
        return []

    def make_heads(self, evidence):
        means = (self.embed(each.positives).mean(0).cpu().numpy() for each in evidence)
        return [Head(x.name, mean, 0.0, 0.0, 0.6) for x, mean in zip(evidence, means, strict=True)]

    def stack(self, heads):
        return MeanTable(self.encoder, sorted(heads, key=lambda head: head.label))


class MeanTable:
    def __init__(self, encoder, heads):
        self.encoder, self.heads, self.labels = encoder, heads, [head.label for head in heads]

    def decide(self, contents):
        vectors, cut = self.encoder.encode(contents)
        weights = np.float32([head.weights for head in self.heads]).reshape(-1, self.encoder.width)
        scores = (vectors.cpu().numpy() @ weights.T + 1) / 2
        return Decisions(scores, scores >= [head.threshold for head in self.heads], cut)

    def threshold(self, column):
        return self.heads[column].threshold

    def explain(self, content, column):
        return Reasons(None, {"choice": float(self.decide([content]).scores[0, column])})


def train_mean(plan, method, source, device, track):
    encoder = load_encoder(source, pick_device(device))
    names = {"encoder": encoder.source, "encoder_digest": encoder.digest}
    config = Config(method=method, features=None, past_labels=[], **names)
    return MeanModel(config, {}, encoder)


MEAN = Kind(
    summary="the mean of the examples",
    model=lambda config, tensors, encoder, exclusive: MeanModel(config, tensors, encoder),
    trainer=train_mean,
)
