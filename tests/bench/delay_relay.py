"""Passes TCP connections on after a delay each way, since not every kernel has netem.

delay_relay.py PORT TO_PORT SECONDS
"""

import asyncio
import sys
from contextlib import suppress


async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while chunk := await source.read(1 << 20):
            loop.call_later(seconds, sink.write, chunk)
    loop.call_later(seconds, sink.close)


async def serve(port: int, to_port: int, seconds: float) -> None:
    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", to_port)
        except OSError:
            return writer.close()
        await asyncio.gather(carry(reader, far_writer, seconds), carry(far_reader, writer, seconds))

    await (await asyncio.start_server(join, port=port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
