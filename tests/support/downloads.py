from foundation.concurrency.threads import wait_for


def content_of(response):
    """Of a download, or of any other response."""

    async def collected():
        return b"".join([chunk async for chunk in response.streaming_content])

    return wait_for(collected()) if response.streaming else response.content
