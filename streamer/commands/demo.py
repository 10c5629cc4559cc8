"""The `demo` command."""

from functools import partial
from itertools import count
from typing import Annotated

import typer
from rich.console import Console

from sin.data.layout import Layout
from streamer.commands.layout import with_layout
from streamer.commands.opening import open_model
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
    """Show labels being taught, discovered and measured, on a throwaway cluster."""
    from streamer.actions.session import ClusterSession
    from streamer.demo import sequel
    from streamer.demo.stack import local_stack
    from streamer.demo.story import tell
    from streamer.kafka.cluster import connect

    user = load_settings(FeedSettings, SecuritySettings, TopicSettings, model=model)
    if data is None:
        with (
            local_stack(user, model or "builtin", standin=True, web=stay) as stack,
            connect(stack.settings) as cluster,
        ):
            console = Console(quiet=True) if as_json else out
            session = ClusterSession(cluster, partial(open_model, stack.settings), _PATIENCE)
            messages = tell(cluster, console) | sequel.tell(session, console)
            if as_json:
                print_json(messages)
            elif not stay:
                out.print("To look around in the console, run `python cli.py demo --stay`.")
            return stack.stay(partial(sequel.send_another, cluster, count())) if stay else None

    from sin.datasets.catalogue import load_data
    from streamer.actions.stream.replay import Replay

    benchmark = load_data(data, user.data_store, layout)
    loaded = model_for(data, benchmark, user)
    with local_stack(user, user.model_source, standin=False, web=stay) as stack:
        with connect(stack.settings) as cluster:
            replay = Replay(cluster, loaded, _PATIENCE, track)
            print_report(replay.run(data, benchmark, None, None, None), as_json)
        if stay:
            stack.stay()
