"""How wide a user's vectors are, found out as they go by."""

from dataclasses import dataclass

from sin.content import Content, Sparse
from sin.errors import ContentError

_MOST = 2**31


@dataclass
class Width:
    stated: int = 0  # the widest that a sparse row or the user has named
    dense: int = 0
    reach: int = 0  # one more than the highest index

    @property
    def is_known(self) -> bool:
        return bool(self.dense or self.stated)

    @property
    def least(self) -> int:
        """At which all vectors so far can be read."""
        return self.dense or max(self.stated, self.reach)

    def add(self, content: Content, stated: object = None) -> None:
        if isinstance(content, str):
            raise ContentError("the file mixes text and features; keep one kind")
        if stated is not None:
            if type(stated) is not int or not 0 <= stated <= _MOST:
                raise ContentError(f"features: the width must be a whole number up to {_MOST}")
            self.stated = max(self.stated, stated)
        if isinstance(content, Sparse):
            if not len(content.values) == len(content.indices) == len(set(content.indices)):
                raise ContentError("features: give each index once, with one value")
            self.reach = max(self.reach, max(content.indices, default=0) + 1)
        else:
            self.dense = self.dense or len(content)
            if len(content) != self.dense:
                raise ContentError(f"expected {self.dense} features, got {len(content)}")
        if 0 < self.dense < (sparse := max(self.stated, self.reach)):
            raise ContentError(
                f"dense rows have {self.dense} features and sparse rows {sparse}; "
                "give all one width"
            )
