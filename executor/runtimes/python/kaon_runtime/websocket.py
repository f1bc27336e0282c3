"""The server's side of RFC 6455, with the interface that Fission's functions are given."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import socket
import threading
import traceback
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from .wsgi import Application, Environ, StartResponse

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
MAX_MESSAGE = 100 << 20


class WebSocketError(ConnectionError):
    """The socket is closed."""


class ProtocolError(Exception):
    """Its argument is the code to close with."""


class WebSocket:
    def __init__(self, environ: Environ) -> None:
        self.environ = environ
        self.closed = False
        self._socket: socket.socket = environ["kaon.socket"]
        self._reader: io.BufferedReader = environ["kaon.reader"]
        self._owner = threading.current_thread()
        self._writing = threading.Lock()

    def receive(self) -> str | bytearray | None:
        """Returns the next message, or None once the socket is closed."""
        try:
            return None if self.closed else self._read_message()
        except ProtocolError as error:
            self.close(error.args[0])
        except UnicodeDecodeError:
            self.close(1007)
        except OSError:
            self.closed = True
        return None

    def send(self, message: Any, binary: bool | None = None) -> None:
        """Raises on a closed socket, but only in its own handler: a client that leaves must not end another's broadcast."""
        is_bytes = isinstance(message, (bytes, bytearray, memoryview))
        opcode = BINARY if (is_bytes if binary is None else binary) else TEXT
        if not self._write(opcode, bytes(message) if is_bytes else str(message).encode()) and threading.current_thread() is self._owner:
            raise WebSocketError("the socket is closed")

    def close(self, code: int = 1000, message: str | bytes = b"") -> None:
        self._write(CLOSE, code.to_bytes(2, "big") + (message.encode() if isinstance(message, str) else message)[:123])
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _write(self, opcode: int, payload: bytes) -> bool:
        size = len(payload)
        length = bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2, "big") if size < 1 << 16 else b"\x7f" + size.to_bytes(8, "big")
        with self._writing:
            if self.closed:
                return False
            self.closed = opcode == CLOSE
            try:
                self._socket.sendall(bytes([0x80 | opcode]) + length + payload)
            except OSError:
                self.closed = True
                return False
        return True

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise WebSocketError("the client has gone")
        return data

    def _read_frame(self, room: int) -> tuple[int, bool, bytes]:
        first, second = self._read(2)
        opcode, last, size = first & 15, first > 127, second & 127
        if first & 0x70 or second < 128 or opcode >= CLOSE and (not last or size > 125):
            raise ProtocolError(1002)
        if size >= 126:
            size = int.from_bytes(self._read(2 if size == 126 else 8), "big")
        if size > room:
            raise ProtocolError(1009)
        mask = (self._read(4) * (size // 4 + 1))[:size]
        return opcode, last, (int.from_bytes(self._read(size), "big") ^ int.from_bytes(mask, "big")).to_bytes(size, "big")

    def _read_message(self) -> str | bytearray:
        kind, message = CONTINUATION, bytearray()
        while True:
            opcode, last, payload = self._read_frame(MAX_MESSAGE - len(message))
            if opcode == CLOSE:
                raise ProtocolError(int.from_bytes(payload[:2], "big") or 1000)
            if opcode == PING:
                self._write(PONG, payload)
            elif opcode != PONG:
                if opcode > BINARY or (opcode == CONTINUATION) == (kind == CONTINUATION):
                    raise ProtocolError(1002)
                kind = kind or opcode
                message += payload
                if last:
                    return message.decode() if kind == TEXT else message


class Clients(list[WebSocket]):
    def __iter__(self) -> Iterator[WebSocket]:
        """Goes over a copy, since other threads add and remove."""
        return iter(self[:])


def application(handler: Callable[..., Any], context: Callable[[Environ], Any]) -> Application:
    """Calls handler(ws, clients) for each socket, inside context(environ)."""
    clients = Clients()

    def respond(environ: Environ, start: StartResponse) -> Iterable[bytes]:
        key = environ.get("HTTP_SEC_WEBSOCKET_KEY")
        if not key or "HTTP_UPGRADE" not in environ or environ.get("HTTP_SEC_WEBSOCKET_VERSION") != "13":
            start("426 Upgrade Required", [("Content-Type", "text/plain"), ("Sec-WebSocket-Version", "13")])
            return [b"This function takes (ws, clients), so it is called over a WebSocket.\n"]
        accept = base64.b64encode(hashlib.sha1((key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()).decode()
        headers = [("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Accept", accept)]
        if protocol := environ.get("HTTP_SEC_WEBSOCKET_PROTOCOL", "").split(",")[0].strip():
            headers.append(("Sec-WebSocket-Protocol", protocol))
        ws = WebSocket(environ)
        with ws._writing:  # it is among the clients by the time that it is told so, and gets no frame before that
            clients.append(ws)
            with contextlib.suppress(OSError):
                start("101 Switching Protocols", headers)
        try:
            with context(environ):
                handler(ws, clients)
        except WebSocketError:
            pass
        except Exception:  # noqa: BLE001 - whatever a function raises ends its socket
            traceback.print_exc()
            ws.close(1011)
        finally:
            with contextlib.suppress(ValueError):
                clients.remove(ws)
            ws.close()
        return []

    return respond
