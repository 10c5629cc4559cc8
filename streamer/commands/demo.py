"""The `demo` command."""

from typing import Annotated

import typer
from rich.console import Console

from sin.data.layout import Layout
from streamer.commands.layout import with_layout
from streamer.commands.options import Json, ModelOption
from streamer.commands.output import out, print_json, print_report, track
from streamer.commands.replay import model_for
from streamer.settings import load_settings
from streamer.settings.feeds import FeedSettings
from streamer.settings.security import SecuritySettings
from streamer.settings.topics import TopicSettings

_PATIENCE = 60


@with_layout
def demo(
    data: Annotated[
        str | None,
        typer.Argument(help="A benchmark or a labelled file to replay. Default: sample tickets."),
    ] = None,
    model: ModelOption = None,
    stay: Annotated[
        bool, typer.Option("--stay", help="Keep it running with its console, until Ctrl-C.")
    ] = False,
    as_json: Json = False,
    layout: Layout = Layout(),
) -> None:
    """Show new labels going live on a throwaway cluster."""
    from streamer.client.cluster import connect
    from streamer.demo.stack import local_stack
    from streamer.demo.story import tell

    user = load_settings(FeedSettings, SecuritySettings, TopicSettings, model=model)
    if data is None:
        with local_stack(user, model or "builtin", standin=True, web=stay) as stack:
            with connect(stack.settings) as cluster:
                messages = tell(cluster, Console(quiet=True) if as_json else out)
            if as_json:
                print_json(messages)
            elif not stay:
                out.print("To look around in the console, run `python cli.py demo --stay`.")
            return stack.stay() if stay else None

    from sin.data.benchmarks import load_data
    from streamer.actions.replay import Replay

    benchmark = load_data(data, user.data_store, layout)
    loaded = model_for(data, benchmark, user)
    with local_stack(user, user.model_source, standin=False, web=stay) as stack:
        with connect(stack.settings) as cluster:
            replay = Replay(cluster, loaded, _PATIENCE, track)
            print_report(replay.run(data, benchmark, None, None, None), as_json)
        if stay:
            stack.stay()
