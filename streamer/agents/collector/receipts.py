from streamer.agents.collector.collector import FIRST_ANSWERS

__all__ = ["FIRST_ANSWERS"]
