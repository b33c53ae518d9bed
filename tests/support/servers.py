"""Third-party ASGI applications on loopback, with a record of the requests that reach them."""

import socket
import threading

import uvicorn

from tests.support.world import eventually


class Served:
    def __init__(self, application, port=0):
        self.requests = []
        # Given a request's headers, it may answer with a status in the application's place.
        self.refuse = lambda headers: None

        async def recording(scope, receive, send):
            if scope["type"] == "http":
                headers = {name.decode(): value.decode() for name, value in scope["headers"]}
                self.requests.append(
                    headers
                    | {":target": f"{scope['method']} {scope['raw_path'].decode()}?{scope['query_string'].decode()}"}
                )
                if status := self.refuse(headers):
                    await send({"type": "http.response.start", "status": status})
                    return await send({"type": "http.response.body"})
            return await application(scope, receive, send)

        listener = socket.create_server(("127.0.0.1", port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(uvicorn.Config(recording, log_config=None, timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join(10)
