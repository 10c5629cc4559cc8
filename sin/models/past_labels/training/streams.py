"""Streams such as users have, for a model whose background is a sample of the same stream.

They range from a whole site with hundreds of rare tags to a queue of three related labels.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.models.past_labels.space import INPUT
from sin.models.past_labels.training.corpus import Corpus
from sin.models.past_labels.training.folds import FEWEST_SHOTS, Fold
from sin.models.sampling import shuffled, where
from sin.progress import Track

# Of each domain: how many labels a stream has, None for all, and the size of its background.
_STREAMS = (
    (None, 1024), (3, 200), (12, 400), (None, 60), (5, 600), (30, 1024), (None, 200), (8, 400),
)  # fmt: skip
_KEYWORD_STREAMS = ((None, 1024), (None, 300), (30, 400), (None, 100), (None, 600), (8, 200))
_MOST_ITEMS = 8000


def build_streams(
    corpus: Corpus, folds: list[Fold], keyword_folds: list[Fold], track: Track
) -> list[Fold]:
    """Each fold holds one domain, which its networks have not seen."""
    plans = [(fold, labels, size) for labels, size in _STREAMS for fold in folds]
    plans += [(fold, labels, size) for labels, size in _KEYWORD_STREAMS for fold in keyword_folds]
    plans = [plans[index] for index in torch.randperm(len(plans))]
    streams = (_stream(corpus, *plan) for plan in track(plans, "Sampling streams"))
    return [stream for stream in streams if len(stream.names)]


def _stream(corpus: Corpus, fold: Fold, labels: int | None, background: int) -> Fold:
    chosen = _choose(fold, labels)
    # Some streams also hold items that have none of their labels.
    labelled = fold.truth[:, chosen].any(1)
    others = 1.0 if labels is None else float(torch.rand(()) ** 3) * float(labelled.float().mean())
    kept = labelled | (torch.rand(len(labelled)) < others).to(labelled)
    rows = shuffled(where(kept))[:_MOST_ITEMS]
    inputs, truth = corpus.inputs[fold.rows[rows]], fold.truth[rows]
    local = torch.arange(len(rows), device=rows.device)
    queries, teachers = local[: len(rows) // 3], local[len(rows) // 3 :]
    chosen = chosen[truth[teachers][:, chosen].sum(0) >= FEWEST_SHOTS]
    space = fold.space.on(inputs[teachers[:background]])
    return Fold(
        space,
        fold.rows[rows],
        fold.names[chosen],
        fold.other_names,
        space.represent(inputs),
        truth[:, chosen],
        fold.mentions[rows][:, chosen],
        teachers,
        queries,
        past_truth=truth[queries, :0],
        usual_rate=truth[:, chosen].float().mean(),
    )


def _choose(fold: Fold, count: int | None) -> Tensor:
    """Columns of labels that are common enough for a stream; half the time, kindred ones."""
    uses = fold.truth.sum(0)
    if count is None:
        return where(uses > 0)
    common = shuffled(where(uses >= uses.float().quantile(0.75).clamp(max=50)))
    if torch.rand(()) < 0.5:
        inputs = fold.space.split(fold.items)[INPUT]
        means = normalize(fold.truth[:, common].T.float() @ inputs, dim=1)
        common = common[(means @ means[0]).argsort(descending=True)]
    return common[:count]
