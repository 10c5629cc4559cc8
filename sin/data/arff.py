"""Mulan's format: sparse ARFF, with an XML file that says which attributes are labels."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sin.content import Sparse
from sin.data.dataset import Dataset
from sin.data.files import numbered_lines
from sin.errors import SinError

_ATTRIBUTE = re.compile(r"""@attribute\s+('(?:\\.|[^'\\])*'|"[^"]*"|\S+)""", re.IGNORECASE)


def read_mulan(arff: Path, xml: Path, prefix: str = "") -> Dataset:
    """Labels keep the XML's order, and lose `prefix`."""
    listed = [
        _unquote(element.attrib["name"])
        for element in ElementTree.parse(xml).iter()
        if "name" in element.attrib
    ]
    lines = numbered_lines(arff)
    attributes = []
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if match := _ATTRIBUTE.match(line):
            attributes.append(_unquote(match[1]))
    if missing := set(listed) - set(attributes):
        raise SinError(f"{xml} lists the label {min(missing)!r}, which {arff} lacks")
    label_columns = {name: column for column, name in enumerate(listed)}
    features = [name for name in attributes if name not in label_columns]
    feature_columns = {name: column for column, name in enumerate(features)}

    contents, truth = [], []
    for number, line in lines:
        if line.startswith("%"):
            continue
        try:
            pairs = (cell.split() for cell in line.strip("{}").split(",") if cell.strip())
            cells = {attributes[int(index)]: float(value) for index, value in pairs}
        except (ValueError, IndexError):
            raise SinError(f"{arff}, line {number}: expected {{index value, ...}}") from None
        present = [name for name in cells if name in feature_columns]
        contents.append(Sparse([feature_columns[n] for n in present], [cells[n] for n in present]))
        row = np.zeros(len(listed), dtype=bool)
        row[[label_columns[n] for n in cells if n in label_columns and cells[n]]] = True
        truth.append(row)
    names = [name.removeprefix(prefix) for name in listed]
    return Dataset(contents, names, np.array(truth), len(features))


def _unquote(name: str) -> str:
    if len(name) > 1 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    return re.sub(r"\\(.)", r"\1", name)
