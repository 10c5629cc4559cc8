"""Trees of labels against the same labels taught apart, and what patterns cost."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from benchmarks.suite.sets import ITEMS, SEEDS, Draw
from benchmarks.tables import Row
from sin import Tagger
from sin.content import Content
from sin.datasets.catalogue import sample_of
from sin.labels import Evidence, Rules
from sin.models.loading import load_model
from streamer.agents.tagger.predictions import predict
from streamer.settings import load_settings
from topics.plain import PlainItem

_PATTERNS, _LABELS, _ROUNDS = 1000, 50, 7


def of_trees(source: str) -> Iterator[Row]:
    """Score CLINC150's domains over its intents, and garments over their reviewed aspects."""
    settings = load_settings()
    domains = json.loads(settings.data_store.find("clinc150/domains.json").read_bytes())
    domain_of = {x: f"{domain} domain" for domain, intents in domains.items() for x in intents}
    for name in "clinc150", "clothing":
        data = sample_of(name, settings.data_store, ITEMS)
        parent_of = domain_of if name == "clinc150" else {x: x.split("#")[0] for x in data.labels}
        model = load_model(source, settings.device).with_encoding_cache(4 * ITEMS)
        for seed in SEEDS:
            draw = Draw.of(data, seed)
            fitted, items = draw.calibrated(model), [data.contents[x] for x in draw.scored]
            children, parents = draw.data.labels, sorted({parent_of[x] for x in draw.data.labels})
            below = np.array([[parent_of[x] == y for y in parents] for x in data.labels])
            truth = data.truth[draw.scored] @ below, draw.data.truth[draw.scored]
            apart, flat, tree = Tagger(fitted), Tagger(fitted), Tagger(fitted)
            shots = {x.name: [data.contents[row] for row in x.positives] for x in draw.lessons}
            families = {y: {x: shots[x] for x in children if parent_of[x] == y} for y in parents}
            flat.teach_many(shots)
            for parent, family in families.items():
                apart.teach(parent, [item for own in family.values() for item in own])
                tree.teach_many(family, parent=parent)
            for way, taggers in ("apart", (apart, flat)), ("a tree", (tree, tree)):
                tags = [
                    _tags(x, y, items) for x, y in zip(taggers, (parents, children), strict=True)
                ]
                orphans = tags[1] & ~tags[0][:, [parents.index(parent_of[x]) for x in children]]
                yield (
                    f"{name}, {way}",
                    {
                        "F1 of parents": f1_score(truth[0], tags[0], average="micro"),
                        "F1 of children": f1_score(truth[1], tags[1], average="micro"),
                        "tags without their parent": orphans.sum() / tags[1].sum(),
                    },
                )


def _tags(tagger: Tagger, labels: Sequence[str], items: Sequence[Content]) -> NDArray[np.bool_]:
    table = tagger.table()
    return tagger.model.decisions(items, table).emitted[:, list(map(table.labels.index, labels))]


def of_patterns(source: str, count: int) -> Iterator[Row]:
    """Time the tagging of `count` utterances, of which one in twenty holds an error code."""
    settings = load_settings()
    draw = Draw.of(sample_of("clinc150", settings.data_store, ITEMS), 0)
    model, texts = load_model(source, settings.device), draw.data.contents
    items = [
        PlainItem(f"{texts[row]}{f' ERR-{row % _PATTERNS:04}' * (row % 20 == 0)}", id=str(row))
        for row in range(count)
    ]
    codes = [rf"(?i)\berr(or)?[- ]?{code:04}\b" for code in range(_PATTERNS)]
    learnt = [Evidence(x.name, [texts[row] for row in x.positives]) for x in draw.lessons[:_LABELS]]
    shared = (Rules(always="|".join(codes[n::_LABELS])) for n in range(_LABELS))
    ways = {
        "no pattern": learnt,
        "among the labels": [replace(x, rules=y) for x, y in zip(learnt, shared, strict=True)],
        "a label each": learnt + [Evidence(x, rules=Rules(always=x), learn=False) for x in codes],
    }
    tables = {way: model.table(model.adapt(evidence)) for way, evidence in ways.items()}
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(_ROUNDS):
        for way, table in tables.items():
            began = time.process_time()
            list(predict(model, table, items))
            seconds[way].append(time.process_time() - began)
    for way, own in seconds.items():
        ratio = np.median(np.divide(seconds["no pattern"], own))
        yield f"{source}, {way}", {"items a CPU second": count / np.median(own), "ratio": ratio}
