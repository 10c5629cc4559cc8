from sin.encoders.base import stem
from sin.encoders.cache import WordCache

__all__ = ["WordCache", "stem"]
