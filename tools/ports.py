"""Ports on loopback, for servers that must be told theirs before they start."""

from __future__ import annotations

import socket
import sys


def free_ports(count: int) -> list[int]:
    """Return ports on which nothing listens. Linux gives them to nobody else while this process lives."""
    return [_reserve_port() for _ in range(count)]


def _reserve_port() -> int:
    # A socket that is bound but does not listen keeps its port from those who ask for any free one. A server that
    # names the port can still listen on it, if it sets SO_REUSEADDR too, as servers do.
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        holder.set_inheritable(True)  # this process may become the server, by exec
        port: int = holder.getsockname()[1]
        if sys.platform == "linux":  # other systems would keep the server out too
            holder.detach()
    return port
