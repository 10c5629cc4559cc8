"""The commands that look after the cluster: `doctor`, `forget`, `topics` and `users`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from streamer.actions.cluster import users
from streamer.commands import views
from streamer.commands.opening import open_session
from streamer.commands.options import Device, Json, ModelOption, Timeout
from streamer.commands.output import print_json, print_rows, say
from streamer.errors import UserError
from streamer.settings import load_settings
from topics import codec
from topics.messages import Id
from topics.provisioning import acl_commands, grants, topic_commands
from topics.schemas import write_schemas

if TYPE_CHECKING:
    from streamer.actions.cluster.doctor import Check

topics_app = typer.Typer(
    help="Create, check or print the topics, and their schemas.", rich_markup_mode=None
)
users_app = typer.Typer(
    help="Add, list or remove the console's users, in SIN_WEB_USERS.", rich_markup_mode=None
)
UserName = Annotated[str, typer.Argument(metavar="NAME", help="As the history will show it.")]
Partitions = Annotated[int | None, typer.Option(help="Default: SIN_PARTITIONS, else 4.")]
Replication = Annotated[
    int | None, typer.Option(help="Default: SIN_REPLICATION, else the broker's own.")
]


def doctor(model: ModelOption = None, device: Device = None, as_json: Json = False) -> None:
    """Check broker, topics, model, device and workers. Changes nothing."""
    from streamer.actions.cluster.doctor import examine

    report_checks(examine(model, device), as_json)


def report_checks(checks: Sequence["Check"], as_json: bool) -> None:
    """Print the checks, and fail if any needs fixing."""
    failed = [check for check in checks if check.status == "fix"]
    if as_json:
        print_json({"ok": not failed, "checks": checks})
    else:
        width = max(len(check.name) for check in checks)
        for check in checks:
            say(f"{check.status:<8}{check.name:<{width}}  {check.detail}")
    if failed:
        others = ", ".join(check.name for check in failed[1:])
        raise UserError(
            f"{failed[0].name}: {failed[0].detail}" + (f" (also fix {others})" if others else "")
        )


def forget(
    item_ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The items' ids.")],
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Remove items from all examples, stores and heads. This cannot be undone."""
    from streamer.actions.cluster import forgetting

    try:
        ids = [TypeAdapter(Id).validate_python(item_id) for item_id in item_ids]
    except ValidationError as error:
        raise UserError(f"ID: {codec.explain(error)}") from None
    with open_session(timeout) as session:
        views.report(forgetting.forget(session, ids), views.forgotten, as_json)


@topics_app.command()
def create(
    partitions: Partitions = None, replication: Replication = None, as_json: Json = False
) -> None:
    """Create the missing topics. Those that exist stay as they are."""
    from streamer.actions.cluster.doctor import check_topics
    from streamer.kafka.cluster import connect
    from topics.admin import ensure_topics

    settings = load_settings(partitions=partitions, replication=replication)
    with connect(settings, prepare=False) as cluster:
        ensure_topics(cluster.admin, settings.topic_specs(foreign=False))
        # Whoever creates topics need not be allowed to use them.
        report_checks(check_topics(cluster, rights=False), as_json)


@topics_app.command()
def check(as_json: Json = False) -> None:
    """Say which topics are missing, set up wrongly, or kept from us by ACLs."""
    from streamer.actions.cluster.doctor import check_topics
    from streamer.kafka.cluster import connect

    with connect(load_settings(), prepare=False) as cluster:
        report_checks(check_topics(cluster), as_json)


@topics_app.command("print")
def print_script(
    principal: Annotated[
        str | None, typer.Option(help="Who gets the ACLs. Default: User:<SIN_SASL_USERNAME>.")
    ] = None,
    partitions: Partitions = None,
    replication: Replication = None,
    as_json: Json = False,
) -> None:
    """Print a script that creates the topics and ACLs. Needs no broker."""
    settings = load_settings(partitions=partitions, replication=replication)
    principal = principal or settings.sasl_username or "sin-streamer"
    principal = principal if ":" in principal else f"User:{principal}"
    specs = settings.topic_specs(foreign=False)
    granted = grants(settings.topics, settings.foreign_topics, settings.flat_topic)
    if as_json:
        topics = [
            {"name": s.name, "partitions": s.partitions, "replication": s.replication}
            | {"configs": s.configs, "advised_configs": s.advised}
            for s in specs
        ]
        acls = [
            {"principal": principal, "resource": g.resource, "name": g.name}
            | {"pattern": "prefixed" if g.prefixed else "literal", "operations": g.operations}
            for g in granted
        ]
        return print_json({"topics": topics, "acls": acls})
    print("#!/bin/sh\n# Arguments go to every command, as in: --command-config admin.properties")
    print("set -e\n", *topic_commands(specs, settings.broker), sep="\n")
    print("\n# On a cluster with ACLs:")
    print(*acl_commands(granted, settings.broker, principal), sep="\n")


@topics_app.command()
def schemas(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is created if need be.")],
    as_json: Json = False,
) -> None:
    """Write a JSON Schema for the messages of each public topic. Needs no broker."""
    files = [str(file) for file in write_schemas(folder)]
    if as_json:
        return print_json(files)
    for file in files:
        say(file)


@users_app.command("add")
def add_user(
    name: UserName,
    role: Annotated[
        users.Role, typer.Option(help="A viewer reads, a reviewer also answers, an admin does all.")
    ],
    as_json: Json = False,
) -> None:
    """Add a user, and show their token once. Needs no broker."""
    user = users.add(load_settings(), name, role)
    if as_json:
        return print_json(user)
    say(f"Added {name} as {role}. Their token, which is not shown again:")
    say(user.token)


@users_app.command("list")
def list_users(as_json: Json = False) -> None:
    """List the users and their roles. Needs no broker."""
    found = users.list_users(load_settings())
    if as_json:
        return print_json(found)
    print_rows(("name", "role"), [(user.name, user.role) for user in found], "No users yet.")


@users_app.command("remove")
def remove_user(name: UserName, as_json: Json = False) -> None:
    """Remove a user, whose token stops working at once. Needs no broker."""
    user = users.remove(load_settings(), name)
    if as_json:
        return print_json(user)
    say(f"Removed {user.name}.")
