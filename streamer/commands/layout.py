"""See `options`."""

from streamer.commands.options import with_layout as with_layout
