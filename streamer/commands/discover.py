"""The commands that look at the stream: advice, discovery, search and drift."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Annotated

import typer

from sin.data.layout import Layout
from streamer.actions.views import Advice, Drift, ProposalView, SearchResult, shown_in
from streamer.commands import views
from streamer.commands.opening import open_files, open_session
from streamer.commands.options import (
    Calibrate,
    Device,
    Json,
    Limit,
    ModelOption,
    Timeout,
    with_layout,
)
from streamer.commands.output import print_json, print_receipts, print_rows, say, track
from streamer.errors import UserError
from streamer.settings import load_settings

Count = Annotated[int, typer.Option(min=1, max=200, help="The most proposals.")]
_MOST_ITEMS = 100_000
_SHOWN = 5  # of a proposal's items


@with_layout
def discover(
    items: Annotated[str, typer.Argument(help="A file of items, oldest first, or -.")],
    examples: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Of the labels that you already have.")
    ] = None,
    model: ModelOption = None,
    count: Count = 20,
    device: Device = None,
    as_json: Json = False,
    layout: Layout = Layout(),
    calibrate: Calibrate = True,
) -> None:
    """Propose labels for the items of a file that no label covers."""
    from streamer.actions.files.offline import learn
    from streamer.actions.labels.scorer import embed_and_tag
    from streamer.actions.stream import discovery
    from streamer.inputs.decoding import model_input

    settings = load_settings(model=model, device=device)
    files = open_files(settings, items, examples or [], None, layout, calibrate=calibrate)
    with files as (loaded, ledger, rows):
        if len(read := list(islice(rows, _MOST_ITEMS + 1))) > _MOST_ITEMS:
            raise UserError(f"{items} has more than {_MOST_ITEMS:,} items: give a sample of them")
    loaded = loaded.with_text_cache(2 * loaded.items_a_pass)
    read = [item for item in read if loaded.can_learn_from(model_input(item, loaded))]
    table = learn(loaded, ledger, False, track)
    found = embed_and_tag(loaded, table, [model_input(item, loaded) for item in read], track)
    proposed = discovery.propose([(item.id, item) for item in read], *found, table.labels, count)
    views.report(proposed, partial(_print_proposals, count), as_json)


def discover_labels(
    count: Count = 20,
    accept: Annotated[
        str | None, typer.Option(metavar="PROPOSAL", help="Teach its typical items as a label.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--as", metavar="LABEL", help="The name for --accept.")
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="An item that does not belong. Repeatable."),
    ] = None,
    dismiss: Annotated[
        str | None, typer.Option(metavar="PROPOSAL", help="Keep it away from now on.")
    ] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Undo all dismissals.")] = False,
    model: ModelOption = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Propose labels for the recent items that no label covers."""
    from streamer.actions.files.reading import definition
    from streamer.actions.stream import discovery, dismissals

    if bool(accept) + bool(dismiss) + restore > 1 or ((name or without) and not accept):
        raise UserError("give one of --accept, --dismiss and --restore; --as goes with --accept")
    with open_session(timeout, model) as session:
        if restore:
            restored = dismissals.restore(session)
            said = f"Restored {views.count(restored['restored'], 'proposal')}."
            return print_json(restored) if as_json else say(said)
        most = discovery.MOST_PROPOSALS if accept or dismiss else count
        found = discovery.proposals(session, most, track=track)
        if not (accept or dismiss):
            return views.report(found, partial(_print_proposals, count), as_json)
        chosen = discovery.named(found, accept or dismiss or "")
        ids = [item.id for item in chosen.examples if item.id]
        if dismiss:
            dismissed = dismissals.dismiss(session, dismiss, ids)
            return print_json(dismissed) if as_json else say(f"Dismissed {dismiss}.")
        if strangers := set(without or ()) - set(ids):
            raise UserError(f"{min(strangers)!r} is not one of this proposal's typical items")
        label = definition(name or chosen.part_of or chosen.name).label
        ticked = [x for x in ids if x not in (without or ())]
        unticked, shown = without or (), shown_in(chosen.examples)
        receipt = discovery.accept(session, label, ticked, unticked, shown, overrule=unticked)
        print_receipts([receipt], as_json)


def search(
    text: Annotated[str | None, typer.Argument(help="What the items are about.")] = None,
    like: Annotated[
        str | None, typer.Option(metavar="ID", help="Find items like this one instead.")
    ] = None,
    limit: Limit = 20,
    model: ModelOption = None,
    as_json: Json = False,
) -> None:
    """Search the join window by words and meaning. `labels add` teaches what you pick."""
    from streamer.actions.stream import search as searching

    with open_session(model=model) as session:
        found = searching.search(session, text, like, limit, track=track)
    views.report(found, _print_found, as_json)


def drift(model: ModelOption = None, as_json: Json = False) -> None:
    """Say whether the stream has a new topic, or a label's rate has jumped."""
    from streamer.actions.stream.drift import detect

    with open_session(model=model) as session:
        views.report(detect(session, track=track), _print_alerts, as_json)


def advise(limit: Limit = 10, model: ModelOption = None, as_json: Json = False) -> None:
    """List what is most worth doing next, best first, each with its command."""
    from streamer.actions import advice

    with open_session(model=model) as session:
        views.report(advice.advise(session, limit, track=track), _print_steps, as_json)


def _print_proposals(most: int, found: Sequence[ProposalView]) -> None:
    if not found:
        say("No proposal: there is no group of five or more similar items without a label.")
    for x in found:
        missed = f", missed by the label {x.part_of}" if x.part_of else ""
        say(f"\n{x.name}: {x.size:,} items ({x.share:.1%}), growth {x.growth:.1f}x{missed}")
        if rise := x.rise:
            say(f"  new: {rise.share:.1%} of the last {rise.window:,}, against {rise.before:.1%}")
        if x.keywords:
            say(f"  words: {', '.join(x.keywords)}")
        for item in x.examples:
            say(f"  {item.id}  {views.excerpt(item.text)}")
    if len(found) == most:
        say(f"\nThese are the first {most}: --count asks for more.")


def _print_found(found: SearchResult) -> None:
    if found.items:
        lead = "The nearest" if found.close else "Nothing is close. The least far"
        say(f"{lead} among {views.count(found.searched, 'item')}:")
    rows = [(f"{x.similarity:.2f}", x.id, views.excerpt(x.text)) for x in found.items]
    print_rows(("cosine", "id", "item"), rows, "There are no recent items: send some first.")


def _print_alerts(found: Drift) -> None:
    if not found.alerts:
        enough = "No drift" if found.compared else "Too few items to tell"
        say(f"{enough}: the newest {found.newest:,}, against {found.earlier:,} earlier ones.")
    for x in found.alerts:
        what = f"The label {x.label} tags" if x.label else "A new topic makes up"
        say(
            f"\n{what} {x.share:.1%} of the last {x.window:,} items, against {x.before:.1%} before."
        )
        if x.keywords:
            say(f"  words: {', '.join(x.keywords)}")
        for item in x.items[:_SHOWN]:
            say(f"  {item.id}  {views.excerpt(item.text)}")
    if any(x.kind == "topic" for x in found.alerts):
        say("\n`labels discover` lists new topics first, and accepts or dismisses them.")


def _print_steps(advice: Advice) -> None:
    if not advice.steps:
        say("Nothing needs doing.")
    for number, step in enumerate(advice.steps, 1):
        say(f"{number}. {step.what}")
        say(f"   {step.why}")
        say(f"   sin-streamer {step.command}")
    if advice.total > len(advice.steps):
        say(f"These are the first {len(advice.steps)} of {advice.total}: --limit asks for more.")
