"""How many flipped examples are among as many top suspects, for us and for cleanlab."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks.suite.sets import Draw
from sin.content import Content
from sin.insight.suspects import LIKELY_WRONG, find_suspects
from sin.labels import Evidence
from sin.model import Model

_EXAMPLES, _ROWS_A_LABEL = 100, 30


class Sheet(NamedTuple):
    """Texts, each with the index of its label among `names`, or else -1 for a no."""

    names: Sequence[str]
    texts: list[Content]
    truth: NDArray[np.intp]

    def evidence(self, said: NDArray[np.intp]) -> Iterator[tuple[str, Evidence[Content]]]:
        for column, name in enumerate(self.names):
            yes, no = ([self.texts[row] for row in np.flatnonzero(said == x)] for x in (column, -1))
            yield name, Evidence(name, yes, no)


def measure(model: Model, draw: Draw, labels: int, seed: int) -> dict[str, float]:
    """Flip a tenth of each label's yeses and noes, and of the rows of a sheet of categories."""
    rng, found = np.random.default_rng(seed), defaultdict(list)
    for kind, sheet in _sheets(draw, labels, rng):
        classes, count = np.unique(sheet.truth), len(sheet.texts)
        flipped, said = rng.permutation(count)[: count // 10], sheet.truth.copy()
        said[flipped] = [rng.choice(classes[classes != x]) for x in said[flipped]]
        rows = {text: row for row, text in enumerate(sheet.texts)}
        ours = [rows[x.text] for x in find_suspects(model, sheet.evidence(said))]
        for name, ranking in ({"ours": ours} | _by_cleanlab(model, sheet.texts, said)).items():
            found[f"{kind}: {name}"].append(np.isin(flipped, ranking[: len(flipped)]).mean())
        clean = find_suspects(model, sheet.evidence(sheet.truth))
        named = sum(x.doubt >= LIKELY_WRONG for x in clean)
        found[f"{kind}: called likely wrong with none flipped"].append(named / count)
    return {figure: mean(map(float, values)) for figure, values in found.items()}


def _sheets(draw: Draw, labels: int, rng: np.random.Generator) -> Iterator[tuple[str, Sheet]]:
    """Draw each label's examples, up to half of them positive, and then one sheet for all."""
    data = draw.data
    pool = rng.permutation(list({data.contents[row]: row for row in draw.pool}.values()))
    names, truth = data.labels[:labels], data.truth[pool, :labels]
    for name, applies in zip(names, truth.T, strict=True):
        yes = pool[applies][: _EXAMPLES // 2]
        rows = [*yes, *pool[~applies][: _EXAMPLES - len(yes)]]
        said = np.where(np.arange(len(rows)) < len(yes), 0, -1)
        yield "yes and no", Sheet([name], [data.contents[row] for row in rows], said)
    own = [pool[applies & (truth.sum(1) == 1)][:_ROWS_A_LABEL] for applies in truth.T]
    texts = [data.contents[row] for rows in own for row in rows]
    yield "categories", Sheet(names, texts, np.repeat(range(len(own)), list(map(len, own))))


def _by_cleanlab(model: Model, texts: Sequence[Content], said: NDArray) -> dict[str, list[int]]:
    """Rank the rows by cleanlab's label quality, for each of several logistic regressions."""
    from cleanlab.rank import get_label_quality_scores

    vectors, classes = model.embed(texts).cpu().numpy(), np.unique(said, return_inverse=True)[1]
    rankings = {}
    for c in 1, 10, 100:
        learner = LogisticRegression(C=c, class_weight="balanced")
        chances = cross_val_predict(learner, vectors, classes, cv=5, method="predict_proba")
        rankings[f"cleanlab, C={c}"] = get_label_quality_scores(classes, chances).argsort().tolist()
    return rankings
