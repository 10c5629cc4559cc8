"""Published figures, in per cent: the SIN paper's tables 1, 2 and 4, and the MGIMN poster's."""

from sin.evaluation.protocols import Setting

_SETTINGS = ((5, 1), (5, 5), (10, 1), (10, 5))  # ways, shots

# Method -> micro-F1, then AUC, in the order of `_SETTINGS`.
_DELICIOUS: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "sin-paper": ((46.17, 49.19, 35.06, 38.35), (75.38, 76.41, 73.90, 76.13)),
    "sin-paper-no-feature": ((45.01, 47.93), ()),
    "sin-paper-no-label": ((45.23, 48.51), ()),
    "sin-paper-no-attention": ((44.83, 47.64), ()),
    "sin-paper-no-inference": ((39.12, 45.93), ()),
    "sin-paper-no-threshold": ((45.25, 48.47), ()),
    "sin-paper-no-l2": ((42.35, 44.47), ()),
    "protonet": ((36.09, 42.53, 25.42, 31.26), (65.96, 71.87, 69.79, 73.71)),
    "am3": ((44.67, 47.44, 32.09, 34.73), (72.58, 74.95, 72.25, 74.43)),
    "maml": ((30.78, 40.76, 15.77, 27.69), (68.24, 73.82, 68.17, 74.42)),
    "maml-names": ((37.94, 44.03, 23.51, 32.56), (71.43, 74.30, 70.03, 74.59)),
    "sll": ((17.59, 29.27, 7.84, 17.53), (60.11, 67.83, 61.10, 70.59)),
    "dsll": ((24.42, 37.63, 11.22, 25.68), (63.59, 70.91, 62.70, 72.87)),
    "dsll-names": ((29.15, 40.26, 15.63, 26.94), (67.35, 73.13, 68.38, 72.99)),
    "reptile": ((29.09, 40.14, 19.53, 28.15), (66.65, 70.39, 68.54, 73.79)),
    "ataml": ((35.53, 43.51, 20.82, 30.59), (70.14, 72.50, 68.68, 74.60)),
    "maml++": ((41.21, 44.51, 23.91, 29.33), (72.50, 74.09, 71.38, 73.85)),
    "leo": ((42.52, 45.07, 30.95, 33.01), (72.39, 74.87, 69.43, 74.10)),
}

_POSTER_WAYS = (5, 10, None)  # the last is `gfsl`; all with five shots
_POSTER: dict[str, dict[str, tuple[float | None, ...]]] = {
    "clinc150": {
        "mgimn": (96.36, 94.00, 76.23),
        "proto": (92.20, 87.91, 61.94),
        "matching": (89.78, 84.41, 58.34),
        "induction": (80.44, 70.92, 34.00),
        "proto-hatt": (92.84, 89.11, 65.52),
        "mlman": (95.99, 93.41, 74.39),
        "rtc-bm25": (None, None, 74.80),
        "rtc-encoder": (None, None, 70.55),
        "rtc-mgimn": (None, None, 75.58),
    },
    "liu54": {
        "mgimn": (87.84, 80.60, 57.66),
        "mgimn-no-episode": (86.22, 78.99, 56.67),
        "mgimn-no-class": (84.56, 76.89, 54.62),
        "mgimn-no-instance": (87.74, 79.93, 57.39),
        "mgimn-no-alignment": (80.53, 70.94, 42.54),
        "proto": (82.46, 73.23, 47.66),
        "matching": (78.25, 67.45, 41.95),
        "induction": (65.58, 51.56, 24.73),
        "proto-hatt": (82.38, 75.29, 51.27),
        "mlman": (87.39, 79.82, 57.24),
        "rtc-bm25": (None, None, 54.97),
        "rtc-encoder": (None, None, 52.93),
        "rtc-mgimn": (None, None, 56.21),
    },
    "huffpost": {
        "mgimn": (54.98, 40.12, 19.61),
        "mgimn-no-episode": (54.14, 39.53, 18.69),
        "mgimn-no-class": (54.09, 39.10, 17.53),
        "mgimn-no-instance": (53.65, 38.86, 18.67),
        "mgimn-no-alignment": (51.81, 37.10, 16.48),
        "proto": (51.57, 36.74, 16.47),
        "matching": (49.77, 34.28, 14.18),
        "induction": (44.69, 29.35, 10.40),
        "proto-hatt": (51.23, 36.65, 16.06),
        "mlman": (52.76, 38.22, 16.78),
    },
}


def published(data: str, setting: Setting) -> dict[str, dict[str, float]]:
    """Look up a setting's figures, by method and metric, from 0 to 1. Empty if there are none."""
    ways, shots = setting.ways, setting.shots
    if setting.single and shots == 5 and ways in _POSTER_WAYS:
        rows = _POSTER.get(data, {}).items()
        found = ((method, row[_POSTER_WAYS.index(ways)]) for method, row in rows)
        return {method: {"accuracy": round(value / 100, 4)} for method, value in found if value}
    if data != "delicious" or (ways, shots) not in _SETTINGS:
        return {}
    column = _SETTINGS.index((ways, shots))
    return {
        method: {
            figure: round(row[column] / 100, 4)
            for figure, row in (("micro_f1", f1), ("auc", auc))
            if column < len(row)
        }
        for method, (f1, auc) in _DELICIOUS.items()
        if column < len(f1)
    }
