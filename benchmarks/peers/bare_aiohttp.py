"""An aiohttp server that only acknowledges what it is sent."""

import socket

from aiohttp import web


async def chunk(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(status=204)


async def device(request: web.Request) -> web.WebSocketResponse:
    connection, number = web.WebSocketResponse(compress=False), 0
    await connection.prepare(request)
    async for _ in connection:
        await connection.send_str(f'{{"type":"ack","chunk":{number}}}')
        number += 1
    return connection


app = web.Application()
app.add_routes([web.post("/v1/streams/{s}/eeg", chunk), web.get("/v1/streams/{s}/socket", device)])
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
web.run_app(app, sock=listener, access_log=None, print=None, backlog=4096)
