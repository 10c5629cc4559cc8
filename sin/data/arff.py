"""Mulan's format: sparse or dense ARFF, with an XML file that says which attributes are labels."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sin.content import Sparse
from sin.data.dataset import Dataset
from sin.data.files import Line, numbered_lines, opened
from sin.errors import SinError

_ATTRIBUTE = re.compile(r"""@attribute\s+('(?:\\.|[^'\\])*'|"[^"]*"|[^\s{]+)""", re.IGNORECASE)


def read_mulan(arff: Path, xml: Path, prefix: str = "") -> Dataset:
    """Read an ARFF file as a data set.

    Labels keep the XML's order, and lose `prefix`.
    """
    file = _MulanFile(numbered_lines(arff), arff, xml)
    rows = list(file.rows())
    truth = np.zeros((len(rows), len(file.labels)), dtype=bool)
    for row, (_, _, columns) in zip(truth, rows, strict=True):
        row[columns] = True
    names = [name.removeprefix(prefix) for name in file.labels]
    return Dataset([content for _, content, _ in rows], names, truth, file.width)


def arff_records(
    lines: Iterator[Line], source: str | Path, xml: str | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row's line number, features and labels.

    Sparse features also give their `width`, which their indices may not show.
    """
    file = _MulanFile(lines, source, xml or _xml_beside(source))
    for number, content, columns in file.rows():
        sparse = isinstance(content, Sparse) and {**content._asdict(), "width": file.width}
        yield number, {"features": sparse or content, "labels": [file.labels[i] for i in columns]}


def _xml_beside(source: str | Path) -> Path:
    """Find the list of labels: `birds.xml` serves `birds.arff` and `birds-train.arff`."""
    stem = re.sub(r"(?i)(\.arff)?(\.gz)?$", "", str(source))
    for name in (stem, re.sub(r"(?i)[-_.](train|test|valid|dev)\w*$", "", stem)):
        for ending in (".xml", ".XML", ".xml.gz"):
            if str(source) != "-" and (path := Path(name + ending)).is_file():
                return path
    raise SinError(f"{source} needs the XML file that lists its labels: name it with --label-xml")


class _MulanFile:
    def __init__(self, lines: Iterator[Line], source: str | Path, xml: str | Path) -> None:
        self.lines, self.source, self.labels = lines, source, _labels_in_xml(xml)
        self.attributes: list[str] = []
        for _, line in lines:
            if line.lower().startswith("@data"):
                break
            if match := _ATTRIBUTE.match(line):
                self.attributes.append(_unquote(match[1]))
        else:
            raise SinError(f"{source} has no @data line: check that it is a whole ARFF file")
        if missing := set(self.labels) - set(self.attributes):
            raise SinError(f"{xml} lists the label {min(missing)!r}, which {source} lacks")
        columns = {name: column for column, name in enumerate(self.labels)}
        self.label_at = {i: columns[n] for i, n in enumerate(self.attributes) if n in columns}
        features = [i for i in range(len(self.attributes)) if i not in self.label_at]
        self.feature_at = {i: column for column, i in enumerate(features)}
        self.width = len(features)

    def rows(self) -> Iterator[tuple[int, Sparse | list[float], list[int]]]:
        """Yield each row's line number, its features, and its labels' indices in the XML."""
        for number, line in self.lines:
            if line.startswith("%"):
                continue
            indices, values, labels = [], [], []
            for at, cell in self._cells(number, line):
                try:
                    value = float(cell)
                except ValueError:
                    value = (
                        0 if at in self.label_at and cell.strip() == "?" else _quoted_number(cell)
                    )
                if not math.isfinite(value):
                    raise SinError(
                        f"{self.source}, line {number}: {self.attributes[at]} is "
                        f"{cell.strip()!r}; give a number"
                    )
                if at in self.feature_at:
                    indices.append(self.feature_at[at])
                    values.append(value)
                elif value:
                    labels.append(self.label_at[at])
            yield number, Sparse(indices, values) if line[0] == "{" else values, labels

    def _cells(self, number: int, line: str) -> list[tuple[int, str]]:
        count = len(self.attributes)
        if line[0] != "{":
            cells = list(enumerate(line.split(",")))
            if len(cells) == count:
                return cells
            raise SinError(
                f"{self.source}, line {number}: expected {count} values, got {len(cells)}; "
                "give one for each attribute"
            )
        try:
            pairs = map(str.split, line[1:-1].split(",")) if line[1:-1].strip() else ()
            cells = [(int(index), value) for index, value in pairs]
            if line[-1] == "}" and (not cells or 0 <= min(cells)[0] <= max(cells)[0] < count):
                return cells
        except ValueError:
            pass
        raise SinError(
            f"{self.source}, line {number}: expected {{index value, ...}}, "
            f"with indices from 0 to {count - 1}"
        )


def _labels_in_xml(xml: str | Path) -> list[str]:
    try:
        with opened(xml) as stream:
            elements = ElementTree.parse(stream).iter()
    except ElementTree.ParseError as error:
        raise SinError(f"{xml} is not XML ({error}); give Mulan's list of labels") from None
    if names := [_unquote(e.attrib["name"]) for e in elements if "name" in e.attrib]:
        return names
    raise SinError(f'{xml} lists no labels: write each as <label name="..."/>')


def _quoted_number(cell: str) -> float:
    try:
        return float(_unquote(cell.strip()))
    except ValueError:
        return math.nan


def _unquote(name: str) -> str:
    if len(name) > 1 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    return re.sub(r"\\(.)", r"\1", name)
