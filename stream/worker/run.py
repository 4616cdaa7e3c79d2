"""A worker's life: check the topics, run until told to stop or stuck, and leave cleanly."""

import asyncio
import faulthandler
import gc
import logging
import os
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from physiostream.model.errors import UserError
from physiostream.stream.kafka.topics import SETTINGS, check_topics, create_topics
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.labelling.classifier import Classifier
from physiostream.stream.worker.checkpointer import Checkpointer
from physiostream.stream.worker.feedback import Router
from physiostream.stream.worker.group import Group
from physiostream.stream.worker.health import Metrics, Progress, serve_health
from physiostream.stream.worker.lookout import Lookout
from physiostream.stream.worker.pipeline import Pipeline
from physiostream.stream.worker.settings import Settings
from physiostream.stream.worker.store import Store

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 20


async def run_worker(settings: Settings, classifier: Classifier, stop: threading.Event) -> None:
    """Return after a clean stop. After an exception, only ending the process frees everything."""
    if not settings.kafka.embedded:
        create_topics(settings.kafka, SETTINGS, settings.partitions)
        check_topics(settings.kafka)
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(8))
    ended: asyncio.Future[BaseException | None] = loop.create_future()

    def end(error: BaseException | None) -> None:
        if not ended.done():
            ended.set_result(error)

    def end_if_failed(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            end(task.exception())

    def watched(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = loop.create_task(work)
        task.add_done_callback(end_if_failed)
        return task

    metrics, progress = Metrics(), Progress()
    store = Store(settings.kafka, settings.stall_seconds)
    checkpointer = Checkpointer(settings, classifier, store)
    group = Group(settings, checkpointer.restore, fail=end)
    writer = Writer(settings.kafka, timeout=settings.stall_seconds, linger_ms=2)
    pipeline = Pipeline(
        settings,
        classifier,
        metrics,
        group=group,
        checkpointer=checkpointer,
        writer=writer,
        fail=end,
    )
    lookout = Lookout(settings.kafka, group, metrics, progress, classifier.models)
    _watchdog(progress, settings.stall_seconds, stop)

    async def serve() -> None:
        routing = watched(asyncio.to_thread(Router(settings, classifier.tasks, stop).run))
        await pipeline.start()
        loops = [watched(pipeline.fetch()), watched(lookout.run()), watched(lookout.topics())]
        # Stream state holds no cycles, and a full collection over it would stall every label.
        gc.collect()
        gc.freeze()
        await asyncio.to_thread(stop.wait)
        for task in loops:
            task.cancel()
        await pipeline.hand_over()
        await group.consumer.stop()
        await routing
        await asyncio.to_thread(lookout.sign_off)
        end(None)

    async def give_up_leaving() -> None:
        await asyncio.to_thread(stop.wait)
        await asyncio.sleep(_LEAVE_SECONDS)
        raise UserError("the broker did not answer while stopping; the next worker redoes the rest")

    def healthy() -> bool:
        return progress.stalled_seconds() < settings.stall_seconds / 2

    def ready() -> bool:
        return group.ready and healthy() and not stop.is_set()

    with serve_health(settings.http, metrics, healthy=healthy, ready=ready):
        tasks = [watched(serve()), watched(give_up_leaving())]
        try:
            if error := await ended:
                raise error
        finally:
            stop.set()
            for task in tasks:
                task.cancel()


def _watchdog(progress: Progress, limit: float, stop: threading.Event) -> None:
    """End a stuck process from a thread: the event loop may be what is stuck."""

    loop = asyncio.get_running_loop()

    def watch() -> None:
        while not stop.wait(0.5):
            if progress.stalled_seconds() > limit:
                log.error("physiostream: no progress for %g s; is the broker reachable?", limit)
                for task in asyncio.all_tasks(loop):
                    log.error("  waiting in %s", " > ".join(_awaited(task.get_coro())))
                faulthandler.dump_traceback()
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _awaited(coroutine: Any) -> Iterator[str]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield f"{frame.f_code.co_qualname}:{frame.f_lineno}"
        coroutine = coroutine.cr_await
