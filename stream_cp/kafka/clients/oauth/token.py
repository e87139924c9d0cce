"""A bearer token, and the interface of what issues one."""

import re
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Token:
    """A bearer token. `expires_at` is in seconds since 1970. The value does not print."""

    value: str = field(repr=False)
    expires_at: float

    def __post_init__(self) -> None:
        # A control character would end a field of the SASL message, and librdkafka would quote the token.
        if not isinstance(self.value, str) or not re.fullmatch("[!-~]+", self.value):
            raise ValueError("a token is printable ASCII with no spaces")


class Issuer(Protocol):
    """Where tokens come from. No message of its errors holds a secret or a token."""

    # What messages call it, such as "the token endpoint https://id.example/token".
    name: str

    def issue(self) -> Token:
        """A token. Raises `ServiceDown` if asking again may help, and `RunError` if it cannot."""
