from sin.encoders.features import Rows, store_by_input, through

__all__ = ["Rows", "store_by_input", "through"]
