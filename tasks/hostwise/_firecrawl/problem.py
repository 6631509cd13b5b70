"""What a client is told when its call fails."""


class Problem(Exception):
    """The SDKs choose their exception by `status` and `code`. They send a call again after a 502, so none has that."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code
