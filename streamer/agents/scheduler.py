"""How a worker's adapter and its tagger share its cores while the tagger has a backlog."""

_BURST = 15.0  # seconds of work, which is hundreds of labels
_SHARE = 0.1  # of the time, after that
_LONGEST_REST = 10.0  # seconds; a rebalance or a stop waits for it


class Allowance:
    """New labels come first, since what is tagged without them stays so. A flood of them does not.

    Times are in seconds, on one clock.
    """

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        """The tagger has caught up."""
        self._whole_at = float("-inf")

    def spend(self, seconds: float, now: float) -> None:
        owed = max(self._whole_at, now - seconds) + seconds / _SHARE
        self._whole_at = min(owed, now + _BURST / _SHARE + _LONGEST_REST)

    def left(self, now: float) -> float:
        """The adapter rests while this is negative."""
        return _BURST - max(self._whole_at - now, 0) * _SHARE
