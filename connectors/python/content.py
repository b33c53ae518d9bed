"""What a Python tool can return beside text and data, alone or in a list with text."""

from abc import ABC, abstractmethod
from base64 import b64encode
from dataclasses import dataclass

from foundation.text.jsontext import JSON


class Content(ABC):
    @abstractmethod
    def block(self) -> JSON: ...


@dataclass(frozen=True)
class Image(Content):
    data: bytes
    mime_type: str = "image/png"

    def block(self) -> JSON:
        return {"type": "image", "data": b64encode(self.data).decode(), "mimeType": self.mime_type}


@dataclass(frozen=True)
class Audio(Content):
    data: bytes
    mime_type: str = "audio/wav"

    def block(self) -> JSON:
        return {"type": "audio", "data": b64encode(self.data).decode(), "mimeType": self.mime_type}


@dataclass(frozen=True)
class Resource(Content):
    uri: str
    data: str | bytes
    mime_type: str = "text/plain"

    def block(self) -> JSON:
        body = {"text": self.data} if isinstance(self.data, str) else {"blob": b64encode(self.data).decode()}
        return {"type": "resource", "resource": {"uri": self.uri, "mimeType": self.mime_type, **body}}


@dataclass(frozen=True)
class Link(Content):
    """Points to a resource that the host can read, such as a runbook."""

    uri: str
    name: str

    def block(self) -> JSON:
        return {"type": "resource_link", "uri": self.uri, "name": self.name}
