"""The outcome of a host's `http.login`, which every worker shares. Only the holder of the host's lease writes it."""

import msgspec

from hostwise._model.records import RetryState, encode
from hostwise_backoff._inner import Database

_LIFETIME = 30 * 86400  # as its cookies'


class Login(msgspec.Struct, array_like=True, frozen=True):
    headers: dict[str, str] | None = None  # None: logged out
    has_worked: bool = False  # a page was accepted with it
    retry: RetryState | None = None  # the failures since one last worked
    origin: str | None = None  # where it was made


class Logins:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, host: str) -> Login:
        stored = self._database.redis.get(self._key(host))
        return msgspec.msgpack.decode(stored, type=Login) if stored else Login()

    def save(self, host: str, login: Login) -> None:
        self._database.redis.set(self._key(host), encode(login), ex=_LIFETIME)

    def _key(self, host: str) -> str:
        return f"{self._database.prefix_of(host)}login:{host}"
