"""The `labels` commands."""

import typer

from streamer.commands.options import Json
from streamer.commands.output import print_receipts
from streamer.settings import load_settings

app = typer.Typer(help="Look at the cluster's labels.")


@app.command("list")
def list_labels(as_json: Json = False) -> None:
    """Show each label's state and counts. Taught labels come before those from training."""
    from streamer.client.cluster import connect
    from streamer.client.receipts import Receipts

    with connect(load_settings()) as cluster:
        print_receipts(Receipts(cluster).all(), as_json)
