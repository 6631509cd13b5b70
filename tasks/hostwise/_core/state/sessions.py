"""What a crawl shows an origin to say who it is: its credentials, its cookies and its login."""

from collections.abc import Collection, Iterable, Mapping

import msgspec

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.crawls import Spec
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.scripts import pairs, script
from hostwise._http.cookies import CookieJar
from hostwise._model.credentials import Credentials, Login
from hostwise._model.records import Entry, encode
from hostwise._web.urls import host_of, origin_of, registered_domain

_READ_HASH = script("read_hash")
_SAVE_JAR = script("save_jar")
_SAVE_CREDENTIALS = script("save_credentials")

_LIFETIME = 30 * 86400
# The fields of a jar that are not cookies. They start with a semicolon, which no cookie's field does.
_NOTE, _LOGIN = b";", b";login"


class Session:
    """A crawl's cookies for a registered domain, or its credentials for one origin, with a jar of their own."""

    def __init__(self, database: Database, crawl_id: str, url: str, credentials: Credentials | None) -> None:
        self.credentials, self._database, self._crawl_id = credentials, database, crawl_id
        self.name = origin_of(url) if credentials else registered_domain(host_of(url))
        self._prefix = database.prefix_of(host_of(url) if credentials else self.name)
        self._jar: CookieJar | None = None
        self._notes: dict[bytes, bytes] = {}
        self._unsaved: dict[bytes, bytes | None] = {}

    def jar(self, *, reload: bool = False) -> CookieJar:
        if self._jar is None or reload:
            stored = pairs(self._database.run(_READ_HASH(self._prefix, key=f"jar:{self._crawl_id}:{self.name}")))
            self._notes = {field: stored.pop(field) for field in list(stored) if field.startswith(_NOTE)}
            self._jar = CookieJar(stored)
            if given := self.credentials:
                lines = (f"{name}={value}; Path=/" for name, value in given.cookies.items())
                self.adopt("given", given.serial, f"{self.name}/", lines)
        return self._jar

    def cookie_header(self, url: str, *, reload: bool = False) -> str | None:
        return self.jar(reload=reload).header(url, self._database.clock.now())

    def is_blank(self, url: str) -> bool:
        """Whether it adds nothing to a request for the URL."""
        return not (self.credentials or self.cookie_header(url))

    def keep(self, url: str, set_cookies: Iterable[str]) -> bool:
        """Return whether that changed the jar. It is safe to call again after Redis has failed."""
        self._unsaved |= self.jar().update(url, set_cookies, self._database.clock.now())
        if changes := dict(self._unsaved):
            self._save(changes)
            self._unsaved = {field: record for field, record in self._unsaved.items() if changes.get(field) != record}
        return bool(changes)

    def adopt(self, source: str, serial: str, url: str, set_cookies: Iterable[str]) -> None:
        """Add cookies that were given, or that a login got.

        This is done once for each `serial`, so that cookies which the server has renewed since are not overwritten.
        """
        self.jar()
        if self._notes.get(note := b"%sfrom:%s" % (_NOTE, source.encode())) != serial.encode():
            self._notes[note] = self._unsaved[note] = serial.encode()
            self.keep(url, set_cookies)

    def read_login(self) -> Login:
        self.jar()
        return _decode_login(self._notes.get(_LOGIN))

    def save_login(self, login: Login) -> None:
        self._notes[_LOGIN] = encode(login)
        self._save({_LOGIN: encode(login)})

    def _save(self, changes: Mapping[bytes, bytes | None]) -> None:
        call = _SAVE_JAR(
            self._prefix,
            crawl=self._crawl_id,
            name=self.name,
            credentials=self.credentials and encode(self.credentials),
            lifetime=milliseconds(_LIFETIME),
            fields=changes.items(),
        )
        self._database.run(call)


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database, self._redis = database, database.redis

    def open(self, crawl: Spec, url: str) -> Session:
        key = f"{self._database.prefix_of(host_of(url))}credentials:{crawl.id}"
        stored = self._redis.hget(key, origin_of(url)) if crawl.authorized_at else None
        return Session(self._database, crawl.id, url, stored and msgspec.msgpack.decode(stored, type=Credentials))

    def are_public(self, crawl: Spec, entries: Iterable[Entry]) -> list[bool]:
        """For each, whether anyone could send it: it would carry no header, cookie or credential of its crawl's."""
        sessions: dict[str, Session] = {}

        def is_public(url: str) -> bool:
            if (origin := origin_of(url)) not in sessions:
                sessions[origin] = self.open(crawl, url)
            return sessions[origin].is_blank(url)

        return [not entry.is_personal and is_public(entry.url) for entry in entries]

    def owner_of_marks(self, crawl: Spec, entry: Entry) -> str | None:
        """The crawl's id, or None if the request's marks are the fleet's."""
        return None if self.are_public(crawl, [entry])[0] else crawl.id

    def authorize(self, crawl_id: str, origin: str, credentials: Credentials | None) -> bool:
        """Replace or forget an origin's credentials, and the cookies and login that came of them.

        Return whether there were any.
        """
        prefix, record = self._database.prefix_of(host_of(f"{origin}/")), credentials and encode(credentials)
        reply = self._database.run(_SAVE_CREDENTIALS(prefix, crawl=crawl_id, origin=origin, record=record))
        if reply == b"deleted":
            raise CrawlDeleted
        return bool(reply)

    def name_origins(self, crawl_id: str, origins: Collection[str]) -> None:
        """Note origins that the user has given, as opposed to those that pages lead to."""
        if origins:
            self._redis.zadd(self._named(crawl_id), dict.fromkeys(origins, self._database.clock.now()))

    def has_named_any(self, crawl_id: str, origins: list[str]) -> bool:
        return any(self._redis.zmscore(self._named(crawl_id), origins))

    def _named(self, crawl_id: str) -> str:
        return f"{self._database.meta}named_origins:{crawl_id}"

    def read_host_login(self, host: str) -> Login:
        """The outcome of `http.login`, which all crawls share."""
        return _decode_login(self._redis.get(f"{self._database.prefix_of(host)}login:{host}"))

    def save_host_login(self, host: str, login: Login) -> None:
        self._redis.set(f"{self._database.prefix_of(host)}login:{host}", encode(login), ex=_LIFETIME)


def _decode_login(stored: bytes | None) -> Login:
    return msgspec.msgpack.decode(stored, type=Login) if stored else Login()
