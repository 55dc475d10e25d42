"""Listens on the loopback address, and refuses whoever lacks the token or comes by way of another site.

The token is the first part of every path. A cookie would also be sent to every other port of this machine.
"""

import gc
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sentinel.model.errors import SentinelError
from sentinel.system.heap import give_back_freed_memory, share_one_heap
from sentinel.system.platform import HERE
from sentinel.web.changes import Changes
from sentinel.web.source import Source
from sentinel.web.views import Views

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Viewer:
    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._port, self._token = listener, listener.getsockname()[1], secrets.token_urlsafe(24)
        self.url = f"http://{_HOST}:{self._port}/{self._token}/"

    def serve(self, source: Source, announce: Callable[[], None], *, open_browser: bool) -> None:
        """Serves the viewer until a signal ends it. It calls `announce` once no page has to wait for its start."""
        share_one_heap()
        # The secret scanner loads without the interpreter's lock, so the views get ready meanwhile.
        masking = threading.Thread(target=source.masking.warm_up, daemon=True)
        masking.start()
        views = Views(source, changes := Changes(source, lambda: server.should_exit))
        app = _Guard(Starlette(routes=[Mount(f"/{self._token}", routes=views.routes())]), self._port, self._token)
        # A log of requests would hold the token.
        quiet = {"access_log": False, "log_level": "error", "server_header": False, "proxy_headers": False}
        config = uvicorn.Config(app, ws="none", lifespan="off", timeout_graceful_shutdown=5, **quiet)  # type: ignore[arg-type]
        server: uvicorn.Server = uvicorn.Server(config)
        with closing(source.masking), TemporaryDirectory(prefix="sentinel-view-") as folder:
            config.load()
            views.warm_up()
            masking.join()
            changes.follow()
            give_back_freed_memory()
            gc.freeze()
            gc.set_threshold(5000)
            announce()
            if open_browser:
                self._open_browser(Path(folder))
            server.run([self._listener])

    def _open_browser(self, folder: Path) -> None:
        """Opens a private file that redirects to the viewer, since any user could read a token on a command line."""
        if HERE.has_display_variables and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
            return  # a browser for the terminal would take it over
        page = folder / "sentinel.html"
        page.touch(0o600)
        page.write_text(f'<meta http-equiv="refresh" content="0;url={self.url}"><a href="{self.url}">Open Sentinel</a>')
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()


@contextmanager
def listening(port: int) -> Iterator[Viewer]:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise SentinelError(f"Cannot listen on port {port}: {why}. Choose another, or leave out --port.") from None
    with listener:
        # Connections inherit this. Without it, a page's body waits 40 ms until its headers are acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield Viewer(listener)


class _Guard:
    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {name if port == 80 else f"{name}:{port}" for name in (_HOST, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        if (host := headers.get("host")) not in self._hosts:
            return PlainTextResponse("Refused: the viewer answers only to 127.0.0.1 and localhost, at its port.", 403)
        # Another port of this machine counts as `same-site`. Only a link may lead here from elsewhere.
        is_foreign = headers.get("sec-fetch-site") in ("same-site", "cross-site")
        is_link = headers.get("sec-fetch-dest") == "document"
        if headers.get("origin", f"http://{host}") != f"http://{host}" or (is_foreign and not is_link):
            return PlainTextResponse("Refused: this request comes from another site.", 403)
        if not secrets.compare_digest(scope["raw_path"][1:].partition(b"/")[0], self._token):
            return PlainTextResponse(
                "Refused: open the address that `sentinel view` printed. Each run has its own.", 403
            )
        if scope["method"] not in ("GET", "HEAD"):
            return PlainTextResponse("Refused: the viewer only reads.", 405, {"Allow": "GET, HEAD"})
        return None
