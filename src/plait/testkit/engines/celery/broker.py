"""The connection to the Redis server. No message shows its password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes, urlencode, urlsplit

import redis
from kombu.exceptions import OperationalError
from redis.backoff import NoBackoff
from redis.retry import Retry

from plait.errors import ArgumentError, PlaitError

PREFIX = "plait:2"  # Of every key. The number is the version of all that lies in the broker.
CONNECT_SECONDS, REPLY_SECONDS = 5, 15
FAILURES = (redis.RedisError, OperationalError)


class Broker:
    def __init__(self, url: str) -> None:
        self.url, self.address = _parsed(url)
        self.redis: Any = redis.Redis.from_url(
            self.url,
            socket_connect_timeout=CONNECT_SECONDS,
            socket_timeout=REPLY_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )

    def require_reachable(self) -> None:
        try:
            self.redis.ping()
        except redis.AuthenticationError:
            raise ArgumentError(
                f"the broker {self.address} refused the password, or wants one; "
                "give it as in redis://:PASSWORD@HOST:PORT"
            ) from None
        except (redis.RedisError, OSError, ValueError) as error:
            raise ArgumentError(
                f"cannot reach the broker {self.address}: {self.safe(error)}"
            ) from None

    def safe(self, text: object) -> str:
        """Without the password, which a server may quote in its refusal."""
        shown, parts = str(text), urlsplit(self.url)
        passwords = [parts.password, dict(parse_qsl(parts.query)).get("ssl_password")]
        for password in filter(None, passwords):
            for form in (password, unquote(password)):
                shown = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", "***", shown)
        # Redis cuts the arguments short, so a long password would not be found.
        return shown.partition(", with args beginning with")[0]

    @contextmanager
    def needed(self) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            raise PlaitError(f"lost the broker {self.address}: {self.safe(error)}") from None


def _parsed(url: str) -> tuple[str, str]:
    """The URL in a form that Celery and redis-py read alike, and one that is fit to show."""
    wrong = ArgumentError(
        "--broker must be redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] or rediss://..., "
        "with any of / ? # [ ] % in the password percent-encoded"
    )
    try:
        parts = urlsplit(url.strip())
        _ = parts.port
    except ValueError:
        raise wrong from None  # Its own text may quote a piece of the password.
    options = dict(parse_qsl(parts.query))
    is_secure = parts.scheme == "rediss"
    if (
        parts.scheme not in ("redis", "rediss")
        or not re.fullmatch(r"[\w.:%-]+", parts.hostname or "")
        or not re.fullmatch(r"/?[0-9]*", parts.path)
        or "@" in parts.query + parts.fragment
        or not all(is_secure and name.startswith("ssl_") for name in options)
    ):
        raise wrong
    if is_secure:
        options.setdefault("ssl_cert_reqs", "required")  # Celery's default is not to verify.
    login, at, host = parts.netloc.rpartition("@")
    # Celery would split the URL at a ";", and quote the pieces.
    login = ":".join(quote(unquote_to_bytes(os.fsencode(x)), safe="") for x in login.split(":", 1))
    encoded = parts._replace(netloc=login + at + host, query=urlencode(options), fragment="")
    return encoded.geturl(), f"{parts.scheme}://{host}{parts.path}"
