from sin.data.dataset import LabelSplit, split_labels

__all__ = ["LabelSplit", "split_labels"]
