"""Who may call the API, on a real web server with no broker behind it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer
from typer.testing import CliRunner

from streamer import commands
from streamer.actions.cluster import users
from streamer.console.guard import check_address
from streamer.console.routes import ROUTES
from streamer.console.schemas import Route
from streamer.console.server import WebServer
from streamer.errors import NotFound, UserError
from streamer.settings import load_settings

TOKEN = "a-token-for-these-tests"
ROLES = ["viewer", "reviewer", "admin"]


@pytest.fixture
def settings(tmp_path):
    return load_settings(web_users=tmp_path / "users.json", web_token=TOKEN, ignore_sources="*bot")


def ask(settings, token, *requests):
    """Send each (method, path, body) to a starting worker, and return (status, answer) pairs."""

    async def send():
        starting = SimpleNamespace(loaded=None, reached_broker=False, obstacles=list)
        site = WebServer(None, settings, starting)._runner.app
        headers, answers = {"Authorization": f"Bearer {token}"} if token else {}, []
        async with TestClient(TestServer(site), headers=headers) as client:
            for method, path, body in requests:
                response = await client.request(method, f"/api/{path}", json=body)
                answers.append((response.status, await response.json()))
        return answers

    return asyncio.run(send())


@pytest.mark.parametrize("role", [None, *ROLES])
def test_each_role_may_call_its_routes_and_no_others(settings, role):
    token = role and users.add(settings, f"a-{role}", role).token
    answers = ask(settings, token, *((route.method, route.path, {}) for route in ROUTES))
    for route, (status, _) in zip(ROUTES, answers, strict=True):
        if not role:
            assert status == 401, route
        elif ROLES.index(role) < ROLES.index(route.role):
            assert status == 403, route
        else:
            assert status in (200, 400, 503), route


def test_only_admins_change_more_than_answers_or_take_everything_away():
    posts = {x: {y.path for y in ROUTES if (y.method, y.role) == ("POST", x)} for x in ROLES}
    assert posts["viewer"] == {"verdicts", "try", "explain", "score"}
    assert posts["reviewer"] == {"answers", "answers/undo", "audit"}
    private = [x for x in ROUTES if x.path.startswith(("export", "backup", "users"))]
    assert {route.role for route in private} == {"admin"}


def test_the_openapi_document_tells_each_role_and_needs_no_broker(settings):
    ((_, document),) = ask(settings, TOKEN, ("GET", "openapi.json", None))
    told = [document["paths"][f"/api/{x.path}"][x.method.lower()]["x-role"] for x in ROUTES]
    assert told == [route.role for route in ROUTES]


def test_an_admin_manages_users_and_a_removed_one_is_out_at_once(settings):
    new = {"name": "support", "role": "admin"}
    (_, added), (_, listed) = ask(settings, TOKEN, ("POST", "users", new), ("GET", "users", None))
    assert listed == [new]
    assert added["token"] not in settings.web_users.read_text()
    assert settings.web_users.stat().st_mode & 0o777 == 0o600
    status, leave = ("GET", "status", None), ("POST", "users/remove", {"name": "Support"})
    before, removed, after = ask(settings, added["token"], status, leave, status)
    assert (before[1]["user"], before[1]["role"]) == ("support", "admin")
    assert (removed, after[0]) == ((200, new), 401)


def test_a_missing_or_damaged_file_lets_no_user_in(settings):
    status, token = ("GET", "status", None), users.add(settings, "support", "admin").token
    settings.web_users.write_text("{")
    assert [ask(settings, x, status)[0][0] for x in (token, TOKEN)] == [503, 200]
    for refused in (
        lambda: check_address("127.0.0.1", settings),
        lambda: users.add(settings, "other", "viewer"),
    ):
        with pytest.raises(UserError, match="is no file of users"):
            refused()
    settings.web_users.unlink()
    settings.web_token = None
    assert [ask(settings, x, status)[0][0] for x in (token, None, "")] == [401] * 3


@pytest.mark.parametrize(
    "name", ["", "two words", "=1+1", "a\n", "SUPPORT", "web-token", "sin-streamer", "abbot"]
)
def test_a_name_that_could_mislead_is_refused(settings, name):
    users.add(settings, "support", "viewer")
    with pytest.raises(UserError, match="name"):
        users.add(settings, name, "admin")


def test_changes_at_the_same_time_are_all_kept(settings):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: users.add(settings, f"user{n}", "viewer"), range(12)))
    assert len(users.list_users(settings)) == 12


def test_a_request_acts_in_its_users_name_and_only_an_admin_creates_a_label():
    def receipt(label):
        raise NotFound(label)

    def answer(session, label: str):
        return session.source

    session = SimpleNamespace(source="worker", receipt=receipt)
    route = Route("POST", "answers", "reviewer", "answering", answer)
    request = route.fields(label="new")
    assert route.answer_as(users.User(name="lead", role="admin"), session, request) == "lead"
    assert session.source == "worker"
    with pytest.raises(NotFound):
        route.answer_as(users.User(name="support", role="reviewer"), session, request)


def test_the_commands(settings):
    def run(*words):
        environment = {"SIN_WEB_USERS": str(settings.web_users)}
        return CliRunner().invoke(commands.app, ["users", *words], env=environment).stdout

    token = run("add", "support", "--role", "reviewer").split()[-1]
    assert users.holder_of(settings, token).name == "support"
    assert json.loads(run("list", "--json")) == [{"name": "support", "role": "reviewer"}]
    assert (run("remove", "support"), run("list")) == ("Removed support.\n", "No users yet.\n")
