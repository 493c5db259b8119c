"""A TCP relay on loopback that adds latency: `relay.py PORT TARGET_PORT ROUND_TRIP_SECONDS`."""

import asyncio
import collections
import sys


class End(asyncio.Protocol):
    """Passes what it receives to the other end, half a round trip later."""

    def __init__(self, delay):
        self.delay = delay
        self.other = None
        self.waiting = collections.deque()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.waiting.append(data)
        asyncio.get_running_loop().call_later(self.delay, self.deliver)

    def connection_lost(self, error):
        self.data_received(None)

    def deliver(self):
        data = self.waiting.popleft()
        if self.other is None:
            return
        if data is None:
            self.other.transport.close()
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)


class ClientEnd(End):
    def __init__(self, target_port, round_trip):
        super().__init__(round_trip / 2)
        self.target_port = target_port

    def connection_made(self, transport):
        super().connection_made(transport)
        transport.pause_reading()
        self.connecting = asyncio.create_task(self.connect())

    async def connect(self):
        await asyncio.sleep(2 * self.delay)  # The handshake costs a round trip too.
        _, server_end = await asyncio.get_running_loop().create_connection(
            lambda: End(self.delay), "127.0.0.1", self.target_port
        )
        self.other, server_end.other = server_end, self
        self.transport.resume_reading()


async def serve(port, target_port, round_trip):
    server = await asyncio.get_running_loop().create_server(
        lambda: ClientEnd(target_port, round_trip), "127.0.0.1", port, backlog=1024
    )
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
