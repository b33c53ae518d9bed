from collections.abc import AsyncIterator, Iterator

from django.http import StreamingHttpResponse

from foundation.threads import in_database


def download(chunks: Iterator[str], filename: str, content_type: str) -> StreamingHttpResponse:
    """Stream a file. Under ASGI, Django would collect a synchronous iterator in memory first."""

    async def stream() -> AsyncIterator[bytes]:
        while (chunk := await in_database(next, chunks, None)) is not None:
            yield chunk.encode()

    disposition = f'attachment; filename="{filename}"'
    return StreamingHttpResponse(stream(), content_type=content_type, headers={"Content-Disposition": disposition})
