"""One WebSocket: chunks up; acknowledgements, labels and events down."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial

import orjson
from aiohttp import WSMsgType, web

from physiostream.web.gateway.inlet import Inlet
from physiostream.web.gateway.limits import Pace, Refusal
from physiostream.web.gateway.outlet import Subscriber

_MOST_UNANSWERED = 256


class DeviceSocket:
    """Chunks are counted from 0, and each gets one answer."""

    def __init__(
        self, socket: web.WebSocketResponse, stream: str, inlet: Inlet, pace: Pace
    ) -> None:
        self._socket, self._stream, self._inlet, self._pace = socket, stream, inlet, pace
        self._answers: deque[tuple[int, Refusal | None]] = deque()
        self._answered, self._room = asyncio.Event(), asyncio.Event()
        self._unanswered, self._failed = 0, False

    async def run(self, subscriber: Subscriber) -> None:
        """Return when either side is done."""
        jobs = self._receive(), self._answer(), self._forward(subscriber)
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                with suppress(ConnectionError):
                    task.result()
        finally:
            for task in tasks:
                task.cancel()

    async def _receive(self) -> None:
        key, number = self._stream.encode(), 0
        async for message in self._socket:
            if message.type is WSMsgType.ERROR:
                return
            value = message.data if message.type is WSMsgType.BINARY else message.data.encode()
            # While this waits the socket is not read, and TCP slows the device down.
            while seconds := self._pace.wait(self._stream, len(value)):
                await asyncio.sleep(seconds)
            while self._unanswered >= _MOST_UNANSWERED:
                self._room.clear()
                await self._room.wait()
            if not self._failed:
                self._unanswered += 1
                try:
                    self._inlet.send(key, value, None, partial(self._receipt, number))
                except Refusal as refusal:
                    self._receipt(number, refusal)
            number += 1

    def _receipt(self, number: int, refusal: Refusal | None) -> None:
        if refusal and refusal.retry:
            # No later chunk may overtake one that has to be sent again.
            self._failed = True
        self._answers.append((number, refusal))
        self._answered.set()

    async def _answer(self) -> None:
        while not self._failed or self._unanswered:
            await self._answered.wait()
            while self._answers:
                number, refusal = self._answers.popleft()
                await self._socket.send_str(_text(number, refusal))
                self._unanswered -= 1
            self._answered.clear()
            self._room.set()
        raise Refusal(503, "the broker is not taking chunks: connect again", 1)

    async def _forward(self, subscriber: Subscriber) -> None:
        async for item in subscriber.items():
            record = f',"record":{item.record.decode()}' if item.record else ""
            await self._socket.send_str(
                f'{{"type":"{item.type}","cursor":"{item.cursor}"{record}}}'
            )


def _text(number: int, refusal: Refusal | None) -> str:
    if refusal is None:
        return f'{{"type":"ack","chunk":{number}}}'
    about = {"reason": refusal.reason, "retry": bool(refusal.retry)}
    return orjson.dumps({"type": "error", "chunk": number} | about).decode()
