"""The `doctor` command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamer.commands.options import Device, Json, ModelOption
from streamer.commands.output import print_json, say
from streamer.errors import UserError

if TYPE_CHECKING:
    from streamer.actions.cluster.checks import Check


def doctor(model: ModelOption = None, device: Device = None, as_json: Json = False) -> None:
    """Check broker, topics, model, device and workers. Changes nothing."""
    from streamer.actions.cluster.doctor import examine

    report_checks(examine(model, device), as_json)


def report_checks(checks: Sequence["Check"], as_json: bool) -> None:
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
