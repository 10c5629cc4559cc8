"""How items are represented: by the past labels' frozen networks, relative to the background."""

from enum import Enum, auto
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize, pad

from sin.encoders.features import Rows, apply_linear
from sin.models.paper.extractor import Extractor

_CLASSIFIER_GAIN = 0.6
INPUT, PAST, LOGITS, FEATURES, ACTIVITY = range(5)
ACTIVITY_WIDTH = 3
_AXES = 192  # beyond these, a background's variances are too noisy to be worth evening out
_NAME_RIDGE = 0.5
_ANSWER_RIDGE = 3.0  # in units of the mean variance
_ANY_RATE = 0.01
_POWER = 0.65  # of a probability: it evens out the variance of frequent and rare labels


class Classifier(nn.Module):
    """Predicts the past labels, with one wide hidden layer and a free output for each.

    It does so much better than the extractor, whose output layer is fixed to their names.
    """

    def __init__(self, inputs: int, hidden: int, past: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, hidden)
        self.dropout = nn.Dropout(0.5)
        self.output = nn.Linear(hidden, past)

    def states(self, inputs: Rows) -> Tensor:
        """Map (items, inputs) unit vectors to the (items, hidden) input of `output`."""
        gain = _CLASSIFIER_GAIN * self.hidden.in_features**0.5
        return self.dropout(apply_linear(self.hidden, inputs, gain).relu_())

    def forward(self, inputs: Tensor) -> Tensor:
        """Predict the (items, past) logits."""
        return self.output(self.states(inputs))


class Provenance(Enum):
    """How much of a space comes from the stream that it serves."""

    OWN = auto()  # the past labels and the background
    CALIBRATED = auto()  # the background only
    FOREIGN = auto()  # neither


class Space:
    """The representation that heads are linear in.

    An item is five blocks: its input, the past labels' probabilities and their logits, the
    extractor's features, and its overall activity, by which a threshold can depend on the item.

    Each block is centred on the background and scaled to a mean variance of one.
    """

    @torch.no_grad()
    def __init__(
        self,
        classifier: Classifier,
        extractor: Extractor,
        background: Tensor,
        text: bool,
        origin: Provenance,
    ) -> None:
        self._classifier = classifier
        self.extractor = extractor
        self.text = text
        self.origin = origin
        raw = self._blocks(background)
        self.widths = [block.shape[1] for block in raw]
        self._centre = torch.cat(raw, dim=1).mean(0)
        scales = [block.var(0).mean().sqrt().expand(block.shape[1]) for block in raw[:ACTIVITY]]
        self._scale = torch.cat([*scales, raw[ACTIVITY].std(0).clamp(min=0.1)]).clamp(min=1e-6)
        self.background = self.represent(background)
        blocks = self.split(self.background)
        self._spectra = [_spectrum(block) for block in blocks[:ACTIVITY]]

        self.past_rates = raw[LOGITS].sigmoid().mean(0).clamp(min=1e-5)
        self.usual_rate = self.past_rates.mean()
        own = origin is Provenance.OWN
        self.expected_rate = self.usual_rate if own else background.new_tensor(_ANY_RATE)
        self.past_spreads = blocks[PAST].std(0).clamp(min=0.05)
        self.past_covariance = blocks[PAST].T @ blocks[PAST] / len(background)

        vectors = extractor.past_vectors.cpu().double()
        gram = vectors.T @ vectors + _NAME_RIDGE * torch.eye(vectors.shape[1])
        # A label's vector times this: the mix of past labels' vectors that comes closest to it.
        self.name_regression = torch.linalg.solve(gram, vectors.T).to(background)

    @cached_property
    def directions(self) -> Tensor:
        """The background's centred inputs at unit length, (background, inputs)."""
        return normalize(self.split(self.background)[INPUT], dim=1)

    @cached_property
    def clustering(self) -> tuple[float, float]:
        """The spread and the skew of the cosines within the background, from about -1 to 1.

        Both are high where the stream is a few large topics.
        """
        cosines = (self.directions @ self.directions.T).fill_diagonal_(0).double()
        spread = cosines.square().mean().sqrt() + 1e-3
        return float((spread / 0.1).log() * 3), float((cosines / spread).pow(3).mean() - 1.5)

    @cached_property
    def answer_axes(self) -> Tensor:
        """The (width, axes) projection to the near-unit vectors along which answers move a head."""
        blocks = []
        for block in INPUT, PAST:
            axes, variances = self._spectra[block]
            even = axes * (variances + _ANSWER_RIDGE * variances.mean() + 1e-6).rsqrt()
            length = (self.split(self.background)[block] @ even).square().sum(1).mean().sqrt()
            blocks.append(self.placed(even.T / (length * 2**0.5 + 1e-6), block))
        return torch.cat(blocks).T.contiguous()

    @cached_property
    def answer_background(self) -> Tensor:
        """The background in `answer_axes`, (background, axes)."""
        return self.background @ self.answer_axes

    @torch.no_grad()
    def represent(self, inputs: Tensor) -> Tensor:
        """Map (items, inputs) unit vectors to (items, width) representations."""
        return torch.cat(self._blocks(inputs), dim=1).sub_(self._centre).div_(self._scale)

    def compact(self, inputs: Rows) -> tuple[Tensor, Tensor]:
        """Compute the past labels' logits, and a narrower representation to score faster with.

        `on_compact` converts heads to read it, together with the inputs.
        """
        hidden, deep = self._classifier.states(inputs), self.extractor.states(inputs)
        logits = self._classifier.output(hidden)
        response, activity = self._responses(inputs, logits)
        parts = [
            response,
            hidden if _widens(self._classifier.output) else logits,
            deep if _widens(self.extractor.output) else self.extractor.output(deep),
            activity,
        ]
        return logits, torch.cat(parts, dim=1)

    def on_compact(self, weights: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Convert heads into weights on the inputs, weights on `compact`, and biases.

        They take in the centring, the scaling, and any last layer that only makes a block wider.
        """
        weights = weights.double() / self._scale
        bias, blocks = bias - weights @ self._centre.double(), list(self.split(weights))
        for block, layer in (LOGITS, self._classifier.output), (FEATURES, self.extractor.output):
            if _widens(layer):
                bias += blocks[block] @ layer.bias.double()
                blocks[block] = blocks[block] @ layer.weight.double()
        return blocks[INPUT].float(), torch.cat(blocks[PAST:], dim=1).float(), bias.float()

    def split(self, vectors: Tensor) -> tuple[Tensor, ...]:
        """Split (..., width) vectors into their blocks."""
        return vectors.split(self.widths, dim=-1)

    def placed(self, vectors: Tensor, block: int) -> Tensor:
        """Pad (..., block width) vectors to (..., width), with zero in the other blocks."""
        return pad(vectors, (sum(self.widths[:block]), sum(self.widths[block + 1 :])))

    def whiten(self, vectors: Tensor, block: int, ridge: Tensor) -> Tensor:
        """Divide (..., block width) vectors by the background's covariance plus `ridge`."""
        axes, shrink = self._shrinkage(block, ridge)
        return vectors - (vectors @ axes * shrink) @ axes.T

    def whitened_square(self, vectors: Tensor, block: int, ridge: Tensor) -> Tensor:
        """Multiply each vector with its whitened self, at half the cost of `whiten`."""
        axes, shrink = self._shrinkage(block, ridge)
        return vectors.square().sum(-1) - (vectors @ axes).square() @ shrink

    def past_probabilities(self, items: Tensor) -> Tensor:
        """Recover the classifier's (..., past) predictions from (..., width) items."""
        logits, scale, centre = (self.split(x)[LOGITS] for x in (items, self._scale, self._centre))
        return (logits * scale + centre).sigmoid()

    def past_heads(self) -> tuple[Tensor, Tensor]:
        """Express the classifier's logits as (past, width) weights and (past,) biases."""
        scale, centre = (self.split(x)[LOGITS] for x in (self._scale, self._centre))
        return self.placed(scale.diag(), LOGITS), centre

    def cosine_heads(self, names: Tensor) -> tuple[Tensor, Tensor]:
        """Make weights and biases that give an input's cosine to each name; zero for features."""
        scale, centre = (self.split(x)[INPUT] for x in (self._scale, self._centre))
        names = names if self.text else centre.new_zeros(len(names), len(centre))
        return self.placed(names * scale, INPUT), names @ centre

    def _shrinkage(self, block: int, ridge: Tensor) -> tuple[Tensor, Tensor]:
        axes, variances = self._spectra[block]
        return axes, (variances - variances[-1]) / (variances + ridge)

    def _blocks(self, inputs: Tensor) -> list[Tensor]:
        logits = self._classifier(inputs)
        response, activity = self._responses(inputs, logits)
        return [inputs, response, logits, self.extractor.features(inputs), activity]

    def _responses(self, inputs: Rows, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the blocks `PAST` and `ACTIVITY`."""
        probabilities, response = logits.sigmoid(), logsigmoid(logits).mul_(_POWER).exp_()
        if isinstance(inputs, Tensor):
            mass = inputs.abs().sum(1)
        else:
            mass = (inputs.abs() @ logits.new_ones(self.widths[INPUT], 1))[:, 0]
        activity = [
            (probabilities.sum(1) + 1e-3).log(),
            (probabilities.amax(1) + 1e-3).log(),
            mass.log1p(),
        ]
        return response, torch.stack(activity, dim=1)


def _widens(layer: nn.Linear) -> bool:
    return layer.in_features < layer.out_features


def _spectrum(block: Tensor) -> tuple[Tensor, Tensor]:
    """Find the main axes and their variances, in double precision so that all devices agree."""
    _, singular, axes = torch.linalg.svd(block.cpu().double(), full_matrices=False)
    return axes[:_AXES].T.contiguous().to(block), (singular[:_AXES].square() / len(block)).to(block)
