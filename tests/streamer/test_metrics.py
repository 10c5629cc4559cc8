"""The count of tags by label, and the series that the dashboard and the alert rules read."""

import json
import re

import pytest
import yaml
from prometheus_client import CollectorRegistry, Counter
from prometheus_client.metrics import MetricWrapperBase

from streamer import metrics
from tests.command import ROOT

PANELS = json.loads((ROOT / "docker/dashboard.json").read_text())["panels"]
(RULES,) = yaml.safe_load((ROOT / "docker/alerts.yaml").read_text())["groups"]
QUERIES = [(x["expr"], x["legendFormat"]) for panel in PANELS for x in panel["targets"]]
QUERIES += [(x["expr"], x["annotations"]["summary"]) for x in RULES["rules"]]


def exported():
    """Return the label names of each series that a scrape gives."""
    found = {"up": set()}
    for metric in [*vars(metrics).values(), metrics.tags._counter]:
        if isinstance(metric, MetricWrapperBase):
            suffix = {"counter": "_total", "gauge": "", "histogram": "_bucket"}[metric._type]
            found[metric._name + suffix] = {*metric._labelnames, *["le"] * (suffix == "_bucket")}
    return found


@pytest.mark.parametrize(("query", "text"), QUERIES)
def test_a_query_reads_only_series_and_labels_that_exist(query, text):
    names, series = re.findall(r"\b(?:sin_\w+|up)\b", query), exported()
    assert names and set(names) <= series.keys()
    used = re.findall(r"by \((\w+)\)|\{(\w+)=|\{\{ ?(?:\$labels\.)?(\w+)", query + text)
    known = {"job", "instance"}.union(*map(series.get, names))
    assert set(map("".join, used)) <= known


def test_tags_are_counted_in_a_bounded_number_of_series():
    counter = Counter("tags", "", ["label"], registry=CollectorRegistry())
    tags, most = metrics.TagCounter(counter), metrics.TagCounter.MOST_NAMED

    def counts():
        samples = counter.collect()[0].samples
        return {x.labels["label"]: x.value for x in samples if x.name == "tags_total"}

    live = {str(n): str(n) for n in range(most + 50)}
    tags.count([*live, "7"], live)
    assert (len(counts()), counts()["7"], counts()[tags.OTHERS]) == (most + 1, 2, 50)
    tags.count(["7", "new"], {"7": "7", "new": "new"})
    assert counts() == {"7": 3, "new": 1, tags.OTHERS: 50}
