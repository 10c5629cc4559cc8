"""The SIN paper's figures for Delicious, in per cent: its tables 1, 2 and 4."""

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


def published(data: str, ways: int | None, shots: int) -> dict[str, dict[str, float]]:
    """Method -> figure -> value from 0 to 1. Empty where the paper has no table."""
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
