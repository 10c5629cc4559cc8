from topics.messages import EpochMs, Id, Label, as_milliseconds

__all__ = ["EpochMs", "Id", "Label", "as_milliseconds"]
