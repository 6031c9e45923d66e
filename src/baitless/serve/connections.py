"""Listening sockets, and the care of connections that the protocols share: who may connect, how many, for how long."""

import asyncio
import ipaddress
import logging
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from baitless.errors import ConfigError
from baitless.serve.config import Address, ServeConfig, show_address

log = logging.getLogger(__name__)

BACKLOG = 1024
_SOCKET_MODE = 0o660
# While draining: long enough for a client that has just connected to begin its request.
_IDLE_GRACE_S = 1.0


@contextmanager
def listening_socket(name: str, address: Address) -> Iterator[socket.socket]:
    """A socket that listens on `address`. A socket file is removed afterwards."""
    try:
        listener = _bind_path(address) if isinstance(address, Path) else _bind_port(*address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"{name} cannot listen on {show_address(address)}: {cause}") from error
    try:
        yield listener
    finally:
        listener.close()
        # While this server drained, the next may have taken the path.
        if isinstance(address, Path) and _is_stale(address):
            address.unlink()


def _bind_port(host: str, port: int) -> socket.socket:
    # IPv4 first, since clients that are told "localhost" all try it.
    family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda info: info[0])
    listener = socket.create_server(address[:2], family=family, backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _bind_path(path: Path) -> socket.socket:
    if _is_stale(path):
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
        path.chmod(_SOCKET_MODE)
        listener.listen(BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def _is_stale(path: Path) -> bool:
    """Whether `path` is a socket that nothing listens on."""
    if not path.is_socket():
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
    return False


class Connection(Protocol):
    @property
    def waiting_for_client(self) -> bool: ...

    def abort(self) -> None: ...


class ConnectionLimit:
    """A cap on open connections that slow clients cannot fill: a newcomer displaces the one silent for longest."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: dict[Connection, None] = {}

    def admit(self, connection: Connection) -> bool:
        """Count `connection`. False when every place is held by a client that waits for us."""
        if len(self._open) >= self._limit:
            slowest = next((other for other in self._open if other.waiting_for_client), None)
            if slowest is None:
                return False
            self.discard(slowest)
            slowest.abort()
        self._open[connection] = None
        return True

    def heard_from(self, connection: Connection) -> None:
        if connection in self._open:
            self._open[connection] = self._open.pop(connection)

    def discard(self, connection: Connection) -> None:
        self._open.pop(connection, None)


class Client:
    """One spamd or milter connection. Every wait for the other side goes through `deadline`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, limit: ConnectionLimit) -> None:
        self.reader, self._writer, self._limit = reader, writer, limit
        self.waiting_for_client = True
        self.idle_since: float | None = time.monotonic()
        """When the last request ended, or None during one."""
        # So that `drain` returns only when the kernel has every byte, and closing loses none.
        writer.transport.set_write_buffer_limits(0)

    async def deadline(self, seconds: float, waiting: Awaitable[bytes]) -> bytes:
        """The result of `waiting`, or TimeoutError."""
        self.waiting_for_client = True
        async with asyncio.timeout(seconds):
            data = await waiting
        self.waiting_for_client = False
        self._limit.heard_from(self)
        return data

    async def send(self, seconds: float, data: bytes) -> None:
        self._writer.write(data)
        self.waiting_for_client = True
        if self._writer.transport.get_write_buffer_size():
            async with asyncio.timeout(seconds):
                await self._writer.drain()

    async def discard_input(self, seconds: float) -> None:
        """Read until the client closes. Closing on unread bytes resets the connection, and it would miss our answer."""
        self._writer.write_eof()
        self.idle_since = time.monotonic()
        async with asyncio.timeout(seconds):
            while await self.reader.read(2**16):
                pass

    def abort(self) -> None:
        self._writer.transport.abort()


class StreamListener:
    """Runs `converse` for each allowed connection to a socket."""

    def __init__(self, name: str, converse: Callable[[Client], Awaitable[None]], config: ServeConfig) -> None:
        self._name, self._converse = name, converse
        self._networks = [ipaddress.ip_network(network, strict=False) for network in config.allow_clients]
        self._limit = ConnectionLimit(config.max_connections)
        self._clients: dict[Client, asyncio.Task[None]] = {}

    async def start(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_server(self._accept, sock=listener, backlog=BACKLOG)

    async def drain(self, seconds: float) -> None:
        """Stop accepting, let requests under way finish for up to `seconds`, and close the rest."""
        self._server.close()
        end = time.monotonic() + seconds
        while True:
            await asyncio.sleep(0.05)
            now = time.monotonic()
            if not self._clients:
                return
            for client, task in self._clients.items():
                if now > end or (client.idle_since and now - client.idle_since > _IDLE_GRACE_S):
                    task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Client(reader, writer, self._limit)
        peer = writer.get_extra_info("peername")
        if writer.get_extra_info("socket").family != socket.AF_UNIX and not (peer and self._allows(peer[0])):
            log.warning("%s refused %s, which is not in allow_clients", self._name, peer[0] if peer else "a client")
            client.abort()
        elif not self._limit.admit(client):
            log.warning("%s refused a client: max_connections are being answered", self._name)
            client.abort()
        else:
            self._clients[client] = asyncio.create_task(self._attend(client))
            self._clients[client].add_done_callback(lambda _: self._forget(client))

    async def _attend(self, client: Client) -> None:
        try:
            with suppress(asyncio.IncompleteReadError):
                await self._converse(client)
        except TimeoutError:
            log.warning("%s closed a connection that passed its deadline", self._name)
        except OSError:
            pass  # The client left.

    def _forget(self, client: Client) -> None:
        client.abort()
        self._limit.discard(client)
        del self._clients[client]

    def _allows(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        return address.is_loopback or any(address in network for network in self._networks)
