from typing import NamedTuple


class Server(NamedTuple):
    """What a handshake found out."""

    # "http", "sse" or "stdio".
    transport: str
    version: str
    capabilities: list[str]
    # Where a redirect led, if there was one.
    path: str = ""
    session_id: str = ""

    @property
    def keeps_session(self) -> bool:
        return self.transport != "http" or bool(self.session_id)
