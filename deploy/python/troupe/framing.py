"""Frames on a stream socket: a length in 4 little-endian bytes, and then that many."""

import socket
import struct

LENGTH = struct.Struct("<I")
OK, FAILED = b"\0", b"\1"


def receive_exactly(connection: socket.socket, count: int) -> bytearray:
    data = bytearray(count)
    rest = memoryview(data)
    while rest:
        received = connection.recv_into(rest)
        if received == 0:
            raise ConnectionResetError("Troupe has closed the connection")
        rest = rest[received:]
    return data


def receive(connection: socket.socket) -> bytearray:
    return receive_exactly(connection, LENGTH.unpack(receive_exactly(connection, LENGTH.size))[0])


def send(connection: socket.socket, *parts: bytes | bytearray | memoryview) -> None:
    connection.sendall(b"".join([LENGTH.pack(sum(map(len, parts))), *parts]))
