"""The named users of the console and the API, and their roles.

They are kept in the file `SIN_WEB_USERS` and not in Kafka, so these actions take the settings in
place of a session. The file is read for every request, so a change holds at once.
"""

import hashlib
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from sin.data.files import write_whole
from sin.labels import label_id
from streamer.errors import NotFound, UserError
from streamer.inputs.feeds import Feeds
from streamer.settings import Settings
from topics.codec import explain
from topics.specs import CLIENT_ID

Role = Literal["viewer", "reviewer", "admin"]  # each may do all that those before it may


class User(BaseModel):
    name: str
    role: Role

    def may_act_as(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)


class NewUser(User):
    """A user with their token, which is shown only this once."""

    token: str


class _StoredUser(User):
    token_sha256: str  # a token is long and random, so a salt or a slow hash would add nothing


class _UserFile(BaseModel):
    v: Literal[1] = 1
    users: list[_StoredUser]


TOKEN_HOLDER = User(name="web-token", role="admin")  # whoever gives SIN_WEB_TOKEN
ANYONE = User(name="console", role="admin")  # on a worker that asks for no token


def list_users(settings: Settings) -> list[User]:
    """List the named users and their roles."""
    return [User(name=user.name, role=user.role) for user in _read(_path(settings))]


def add(settings: Settings, name: str, role: Role) -> NewUser:
    """Add a user, and return their token, which is stored only as a hash."""
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name):
        raise UserError("a user's name is up to 64 letters, digits and . @ + - _ with no spaces")
    if Feeds(settings).ignores_source(name):
        raise UserError(f"SIN_IGNORE_SOURCES would drop the answers of {name}: choose another name")
    token = f"sin_{secrets.token_urlsafe(32)}"
    with _changing(_path(settings)) as users:
        taken = [CLIENT_ID, *(user.name for user in (*users, TOKEN_HOLDER, ANYONE))]
        if label_id(name) in map(label_id, taken):
            raise UserError(f"the name {name} is taken: choose another, or remove that user first")
        users.append(_StoredUser(name=name, role=role, token_sha256=_hashed(token)))
    return NewUser(name=name, role=role, token=token)


def remove(settings: Settings, name: str) -> User:
    """Remove a user, whose token then stops working."""
    with _changing(_path(settings)) as users:
        if not (user := next((x for x in users if label_id(x.name) == label_id(name)), None)):
            raise NotFound(f"there is no user {name!r}")
        users.remove(user)
    return User(name=user.name, role=user.role)


def holder_of(settings: Settings, token: str) -> User | None:
    """Find the user who has this token."""
    hashed, own = _hashed(token), settings.web_token
    if own and secrets.compare_digest(hashed, _hashed(own.get_secret_value())):
        return TOKEN_HOLDER
    users = _read(settings.web_users) if settings.web_users else []
    return next((x for x in users if x.token_sha256 == hashed), None)


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode(errors="surrogateescape")).hexdigest()


def _path(settings: Settings) -> Path:
    if not settings.web_users:
        raise UserError("there is no file of users: name one in SIN_WEB_USERS")
    return settings.web_users


def _read(path: Path) -> list[_StoredUser]:
    try:
        return _UserFile.model_validate_json(path.read_bytes()).users
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(f"SIN_WEB_USERS: cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        raise UserError(f"SIN_WEB_USERS: {path} is no file of users ({explain(error)})") from None


@contextmanager
def _changing(path: Path) -> Iterator[list[_StoredUser]]:
    """Yield the users, and then save them. The lock keeps an `add` from undoing a `remove`."""
    try:
        with FileLock(f"{path.resolve()}.lock"):
            yield (users := _read(path))
            with write_whole(path, private=True) as file:
                file.write(_UserFile(users=users).model_dump_json(indent=2).encode())
    except OSError as error:
        raise UserError(f"SIN_WEB_USERS: cannot write {path}: {error.strerror}") from None
