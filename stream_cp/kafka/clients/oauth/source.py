"""Holds the current token, and renews it in a thread of its own."""

import logging
import time
from threading import Event, Thread

from stream_cp.errors import RunError
from stream_cp.kafka.clients.oauth.token import Issuer, Token
from stream_cp.kafka.errors import ServiceDown

log = logging.getLogger(__name__)

# How long a new client waits for the first token.
FIRST_TOKEN_SECONDS = 10
# The pause after a failure doubles from the first of these up to the second.
RETRY_SECONDS, MAX_RETRY_SECONDS = 0.5, 8
# A token is not used in its last tenth, up to this long, or it could expire on its way to the broker.
MAX_MARGIN_SECONDS = 5


class TokenSource:
    """Asks the issuer for a new token halfway through the life of the last one.

    Clients only read what it holds, so a slow or absent issuer costs nothing while that token is good.
    """

    def __init__(self, issuer: Issuer) -> None:
        self._issuer = issuer
        # The last token that was issued, even if it has expired.
        self.latest: Token | None = None
        self._good_until = 0.0
        self._failure: ServiceDown | RunError | None = None
        self._asked = Event()
        Thread(target=self._keep_renewing, name="oauth", daemon=True).start()

    def current(self) -> Token:
        """A good token, without waiting. If there is none, raises the issuer's last error."""
        good_until, token, failure = self._good_until, self.latest, self._failure
        if token and time.time() < good_until:
            return token
        if failure:
            raise type(failure)(str(failure))  # a new one, or its traceback would grow at each raise
        raise ServiceDown(f"{self._issuer.name} has not answered")

    def wait_for_token(self) -> Token:
        """Like `current`, but gives the issuer time to answer the first request."""
        self._asked.wait(FIRST_TOKEN_SECONDS)
        return self.current()

    def _keep_renewing(self) -> None:
        retry = RETRY_SECONDS
        while True:
            try:
                pause, retry = max(self._renew() / 2, RETRY_SECONDS), RETRY_SECONDS
            except (ServiceDown, RunError) as failure:
                self._note(failure)
                pause, retry = retry, min(2 * retry, MAX_RETRY_SECONDS)
            self._asked.set()
            time.sleep(pause)

    def _renew(self) -> float:
        """Replaces the token, and returns the seconds that the new one has to live."""
        token = self._issuer.issue()
        life = token.expires_at - time.time()
        if life <= 0:
            raise ServiceDown(f"{self._issuer.name} gives a token that has already expired")
        if self._failure:
            log.info("%s gives tokens again", self._issuer.name)
        self.latest = token
        self._good_until = token.expires_at - min(life / 10, MAX_MARGIN_SECONDS)
        self._failure = None
        return life

    def _note(self, failure: ServiceDown | RunError) -> None:
        """Logs each new cause of a failed renewal. With no token yet, the caller of `current` reports it."""
        if self.latest and str(failure) != str(self._failure):
            left = max(self.latest.expires_at - time.time(), 0)
            log.warning("cannot renew the token, which has %.0f s left: %s", left, failure)
        self._failure = failure
