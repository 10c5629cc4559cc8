from sin.data.labelled import Width

__all__ = ["Width"]
