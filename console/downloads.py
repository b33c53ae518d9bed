from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.encoding import force_bytes

from foundation.concurrency.threads import in_database
from foundation.problems import Refused


def download(chunks: Iterator[str] | Iterator[bytes], filename: str, content_type: str) -> StreamingHttpResponse:
    """Stream a file. Under ASGI, Django would collect a synchronous iterator in memory first."""

    async def stream() -> AsyncIterator[bytes]:
        # The file's end says what was refused. Breaking off would make a browser throw the file away.
        with suppress(Refused):
            while (chunk := await in_database(next, chunks, None)) is not None:
                yield force_bytes(chunk)

    return StreamingHttpResponse(stream(), content_type=content_type, headers=_saved_as(filename))


def attachment(text: str, filename: str, content_type: str) -> HttpResponse:
    return HttpResponse(text, content_type=content_type, headers=_saved_as(filename))


def _saved_as(filename: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{filename}"'}
