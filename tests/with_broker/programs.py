"""Users' programs, each as a process beside a site."""

import sys

from streamer.processes import child, free_port
from tests.command import ROOT
from tests.with_broker.site import FAUST, Worker


def example(site, name):
    """Copy an example into the site's folder, with topics and groups of its own."""
    code = (ROOT / "examples" / f"{name}.py").read_text()
    for shared in (
        '"helpdesk"',
        '"tickets"',
        '"tagged-tickets"',
        '"plain-tagging"',
        '"quix-tagging"',
    ):
        code = code.replace(shared, f'"{site.prefix}.{shared[1:]}')
    (site.folder / f"{name}.py").write_text(code)
    return site.folder / f"{name}.py"


def start(site, command, port=None, **environment):
    """Run a command in the site's folder, where Faust and Quix Streams keep their state."""
    log = site.folder / f"program-{len(site.workers)}.log"
    command = ["sh", "-c", 'cd "$0" && exec "$@"', *map(str, [site.folder, *command])]
    environment = site.environment | {name: str(value) for name, value in environment.items()}
    site.workers.append(
        Worker(site.stack.enter_context(child(command, log, environment)), log, port)
    )
    return site.workers[-1]


def script(site, path, **environment):
    port = free_port()
    return start(site, [sys.executable, path], port, PORT=port, **environment)


def faust_worker(site, path, **environment):
    """Run a Faust app, and return its own web server and our console beside it."""
    port, console = free_port(), free_port()
    command = [FAUST, "-A", path.stem, "worker", "--web-port", port]
    own = start(site, command, port, SIN_WEB_PORT=console, **environment)
    return own, Worker(own.process, own.log, console)
