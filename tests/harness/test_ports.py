"""A port that was picked for a server stays free until the server takes it."""

import socket

import pytest

from tools.ports import free_ports


def test_nobody_else_is_given_it():
    picked = set(free_ports(20))
    for _ in range(5000):  # the system chooses among some 7,000
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in picked


def test_nothing_answers_there_until_its_server_listens():
    address = "127.0.0.1", *free_ports(1)
    for _ in range(2):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with socket.create_server(address):
            socket.create_connection(address).close()
