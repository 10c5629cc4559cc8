"""The Faust application: `faust -A streamer.app worker`. Agents of your own may be added to it."""

from streamer.errors import UserError
from streamer.processes import collecting_seldom

with collecting_seldom():
    from streamer.plugin import attach
    from streamer.settings import load_settings
    from streamer.worker.faust_overrides import App, exit_on

try:
    settings = load_settings()
    app = App.of(settings)
except UserError as error:
    exit_on(error)

streamer = attach(app, settings)
