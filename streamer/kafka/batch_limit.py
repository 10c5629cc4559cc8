"""How much an agent takes at once."""

_SECONDS_A_BATCH = 0.5
_FEWEST, _MOST = 32, 4096


class BatchLimit:
    """As many records as take about half a second. A batch never waits to fill.

    That spreads the round trips thinly, and bounds how long a rebalance or a new label waits.
    """

    def __init__(self) -> None:
        self.records = _FEWEST

    def took(self, records: int, seconds: float) -> None:
        # A batch that was neither full nor slow says nothing: its time is mostly round trips.
        if records >= self.records or (records and seconds > _SECONDS_A_BATCH):
            fitting = int(records * _SECONDS_A_BATCH / max(seconds, 1e-6))
            self.records = max(min(fitting, 4 * self.records, _MOST), _FEWEST)
