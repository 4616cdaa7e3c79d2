"""The page and its JSON. Pages poll, so nothing queues for a slow one and any may reconnect."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import orjson
from aiohttp import web

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.client import Client
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.records import Correction
from physiostream.web import access
from physiostream.web.monitor.follow import WardFollower, Watch
from physiostream.web.monitor.ward import Row, Ward

PAGE = Path(__file__).parent / "page"
MAX_WATCHES = 32
MAX_BODY_BYTES = 8192

T = TypeVar("T")
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _OverviewQuery(msgspec.Struct):
    search: Annotated[str, msgspec.Meta(max_length=300)] = ""
    show: str = ""
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    limit: Annotated[int, msgspec.Meta(ge=0, le=500)] = 100


class _TrackQuery(msgspec.Struct):
    stream: str
    task: str


class _ViewQuery(_TrackQuery):
    epoch: str = ""
    after: int = -1
    window: int | None = None


class _SpanQuery(_TrackQuery):
    start: _Seconds
    end: _Seconds


class Monitor:
    def __init__(self, kafka: Kafka, tasks: Sequence[Task]) -> None:
        self._kafka, self._tasks = kafka, {task.name: task for task in tasks}
        self._labels = WardFollower(kafka, Ward({task.alarm for task in tasks if task.alarm}))
        self._watches: dict[tuple[str, str], Watch] = {}

    def application(self, token: str | None) -> web.Application:
        app = web.Application(middlewares=[access.guard(token)], client_max_size=MAX_BODY_BYTES)
        app.on_response_prepare.append(access.add_headers)
        app.on_startup.append(self._start)
        app.on_cleanup.append(self._stop)
        app.router.add_get("/", self._page)
        app.router.add_static("/page", PAGE)
        app.router.add_get("/api/ward", self._overview)
        app.router.add_get("/api/stream", self._stream)
        app.router.add_get("/api/spectrogram", self._spectrogram)
        app.router.add_post("/api/feedback", self._feedback)
        return app

    async def _start(self, _: web.Application) -> None:
        self._labels.start()

    async def _stop(self, _: web.Application) -> None:
        threads: list[WardFollower | Watch] = [self._labels, *self._watches.values()]
        for thread in threads:
            thread.stopping.set()
        for thread in threads:
            thread.join()

    async def _page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(PAGE / "index.html")

    async def _overview(self, request: web.Request) -> web.Response:
        query = msgspec.structs.asdict(_query(request, _OverviewQuery))
        self._prune()
        ward = self._labels.ward.overview(time.time(), **query)
        return _json(ward | {"connected": self._connected(), "loading": self._labels.loading})

    async def _stream(self, request: web.Request) -> web.Response:
        query = _query(request, _ViewQuery)
        row, watch = self._watch(query)

        def view() -> dict[str, Any]:
            with watch.lock:
                return watch.view.describe(
                    epoch=query.epoch, after=query.after, window=query.window
                )

        return _json(
            {
                "row": row.describe(time.time()),
                "connected": self._connected(),
                "loading": watch.loading,
            }
            | await asyncio.to_thread(view)
        )

    async def _spectrogram(self, request: web.Request) -> web.Response:
        query = _query(request, _SpanQuery)
        _, watch = self._watch(query)

        def draw() -> dict[str, Any] | None:
            with watch.lock:
                return watch.view.spectrogram(query.start, query.end)

        return _json(await asyncio.to_thread(draw))

    async def _feedback(self, request: web.Request) -> web.Response:
        # No other site can send this type without asking first, and asking is refused.
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="send application/json")
        try:
            correction = msgspec.json.decode(await request.read(), type=Correction)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not a correction: {error}") from None
        stream = self._row(
            _TrackQuery(request.query.get("stream", ""), correction.task)
        ).label.stream

        def send() -> None:
            with Client(self._kafka) as client:
                client.correct(stream, correction)

        try:
            await asyncio.to_thread(send)
        except UserError as error:
            raise web.HTTPBadGateway(text=str(error)) from None
        return _json({})

    def _connected(self) -> bool:
        return self._labels.connected and self._labels.is_alive()

    def _row(self, track: _TrackQuery) -> Row:
        row = self._labels.ward.row(track.stream, track.task)
        if row is None:
            raise web.HTTPNotFound(text="No labels have come for this stream and task.")
        return row

    def _watch(self, track: _TrackQuery) -> tuple[Row, Watch]:
        row, key = self._row(track), (track.stream, track.task)
        self._prune()
        if key not in self._watches:
            if len(self._watches) >= MAX_WATCHES:
                raise web.HTTPTooManyRequests(
                    text=f"{MAX_WATCHES} streams are open: close one, or start another monitor."
                )
            self._watches[key] = Watch(self._kafka, row, self._tasks.get(track.task))
            self._watches[key].start()
        watch = self._watches[key]
        watch.asked, watch.row = time.monotonic(), row
        return row, watch

    def _prune(self) -> None:
        self._watches = {key: watch for key, watch in self._watches.items() if watch.is_alive()}


def _query(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def _json(value: object) -> web.Response:
    body = orjson.dumps(value, default=msgspec.to_builtins, option=orjson.OPT_SERIALIZE_NUMPY)
    return web.Response(body=body, content_type="application/json")
