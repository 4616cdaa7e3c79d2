"""The page and its JSON. Pages poll, so nothing queues for a slow one and any may reconnect."""

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import orjson
from aiohttp import web

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.client import Client
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.records import Correction, Seen
from physiostream.web import access
from physiostream.web.monitor.follow import WardFollower
from physiostream.web.monitor.row import Row
from physiostream.web.monitor.ward import Screen, Ward
from physiostream.web.monitor.watch import Watch

PAGE = Path(__file__).parent / "page"
MAX_WATCHES = 32
MAX_BODY_BYTES = 8192

T = TypeVar("T")
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _TrackQuery(msgspec.Struct):
    stream: str
    task: str
    recording: str | None = None
    """None is the one that says how the stream is now."""


class _ViewQuery(_TrackQuery):
    epoch: str = ""
    count: Annotated[int, msgspec.Meta(ge=0)] = 0
    window: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None


class _SpanQuery(_TrackQuery):
    start: _Seconds = 0
    end: _Seconds = 1


class Monitor:
    def __init__(self, kafka: Kafka, tasks: Sequence[Task]) -> None:
        self._kafka, self._tasks = kafka, {task.name: task for task in tasks}
        self._ward = Ward(self._tasks)
        self._follower = WardFollower(
            kafka, self._ward, [task.name for task in tasks if task.alarm]
        )
        self._watches: dict[tuple[int, str, str, str], Watch] = {}

    def application(self, token: str | None) -> web.Application:
        app = web.Application(middlewares=[access.guard(token)], client_max_size=MAX_BODY_BYTES)
        app.on_response_prepare.append(access.add_headers)
        app.on_startup.append(self._start)
        app.on_cleanup.append(self._stop)
        app.router.add_get("/", self._page)
        app.router.add_static("/page", PAGE)
        app.router.add_get("/api/ward", self._overview)
        app.router.add_get("/api/stream", self._stream)
        app.router.add_get("/api/review", self._review)
        app.router.add_get("/api/export", self._export)
        app.router.add_post("/api/feedback", self._feedback)
        app.router.add_post("/api/seen", self._seen)
        return app

    async def _start(self, _: web.Application) -> None:
        self._follower.start()

    async def _stop(self, _: web.Application) -> None:
        self._follower.stopping.set()
        await asyncio.gather(*(asyncio.to_thread(watch.close) for watch in self._watches.values()))
        self._follower.join()

    async def _page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(PAGE / "index.html")

    async def _overview(self, request: web.Request) -> web.Response:
        screen, follower = _query(request, Screen), self._follower
        self._prune()
        with self._ward.lock:
            ward = self._ward.overview(follower.pulse.now(), screen)
        return _json(ward | {"problem": follower.problem(), "loading": follower.loading})

    async def _stream(self, request: web.Request) -> web.Response:
        query, now = _query(request, _ViewQuery), self._follower.pulse.now()
        row, recording, watch = self._watch(query)
        with self._ward.lock:
            about = {"row": row.describe(now), "recording": recording}

        def view() -> dict[str, Any]:
            with watch.lock:
                timeline = watch.review.describe(query.epoch, query.count)
            return timeline | {"loading": watch.loading} | watch.window(query.window, now)

        return _json(about | await _in_thread(view) | {"problem": self._follower.problem()})

    async def _review(self, request: web.Request) -> web.Response:
        """What a page needs less often."""
        query = _query(request, _SpanQuery)
        row, _, watch = self._watch(query)
        with self._ward.lock:
            recordings, reported = row.listed(), next(reversed(row.recordings.values()), None)

        def view() -> dict[str, Any]:
            with watch.lock:
                lists = {
                    "summary": watch.review.summary(),
                    "corrections": watch.corrections.describe(reported),
                }
            return lists | {"spectrogram": watch.chunks.spectrogram(query.start, query.end)}

        return _json(await _in_thread(view) | {"recordings": recordings})

    async def _export(self, request: web.Request) -> web.Response:
        *_, watch = self._watch(_query(request, _TrackQuery))
        if watch.loading:
            raise web.HTTPConflict(text="The labels are still being read: try again in a moment.")
        with watch.lock:
            return web.Response(
                text=watch.review.export(), content_type="text/tab-separated-values"
            )

    async def _feedback(self, request: web.Request) -> web.Response:
        correction = await _body(request, Correction)
        row = self._row(_TrackQuery(request.query.get("stream", ""), correction.task))
        return await self._send(lambda client: client.correct(row.stream, correction))

    async def _seen(self, request: web.Request) -> web.Response:
        seen = await _body(request, Seen)
        row = self._row(_TrackQuery(seen.stream, seen.task))
        # Alarms that are still to come have not been seen.
        until = min(seen.time, self._follower.pulse.now() + 1)
        return await self._send(lambda client: client.mark_seen(row.stream, row.task, until))

    async def _send(self, call: Callable[[Client], object]) -> web.Response:
        def send() -> None:
            with Client(self._kafka) as client:
                call(client)

        await _in_thread(send)
        return _json({})

    def _row(self, track: _TrackQuery) -> Row:
        if (row := self._ward.row(track.stream, track.task)) is None:
            raise web.HTTPNotFound(text="Nothing has come for this stream and task.")
        return row

    def _watch(self, track: _TrackQuery) -> tuple[Row, str, Watch]:
        row = self._row(track)
        if row.rejection:
            raise web.HTTPNotFound(text=f"Its chunks are rejected: {row.rejection.reason}")
        recording = track.recording or row.recording
        if recording is None or recording not in (row.recording, *row.recordings):
            raise web.HTTPNotFound(text="Kafka holds no such recording of this stream.")
        self._prune()
        if (key := (self._follower.resets, row.stream, row.task, recording)) not in self._watches:
            if len(self._watches) >= MAX_WATCHES:
                raise web.HTTPTooManyRequests(
                    text=f"{MAX_WATCHES} recordings are open: close one, or start another monitor."
                )
            self._watches[key] = Watch(self._kafka, row, recording, self._tasks.get(row.task))
        self._watches[key].asked = time.monotonic()
        return row, recording, self._watches[key]

    def _prune(self) -> None:
        for key in [key for key, watch in self._watches.items() if watch.stopping.is_set()]:
            asyncio.get_running_loop().run_in_executor(None, self._watches.pop(key).close)


async def _in_thread(call: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(call)
    except (UserError, OSError) as error:
        raise web.HTTPBadGateway(text=str(error)) from None


async def _body(request: web.Request, kind: type[T]) -> T:
    # No other site can send this type without asking first, and asking is refused.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send application/json")
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"not what this route takes: {error}") from None


def _query(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def _json(value: object) -> web.Response:
    body = orjson.dumps(value, default=msgspec.to_builtins, option=orjson.OPT_SERIALIZE_NUMPY)
    return web.Response(body=body, content_type="application/json")
