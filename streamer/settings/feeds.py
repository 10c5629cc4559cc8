from streamer.settings.topics import FeedSettings

__all__ = ["FeedSettings"]
