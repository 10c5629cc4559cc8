from sin.encoders.base import Texts, TokenEncoder, by_length

__all__ = ["Texts", "TokenEncoder", "by_length"]
