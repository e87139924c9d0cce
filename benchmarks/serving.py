"""What a `Job` and `stream-cp serve` cost, each beside a reference in the same run. All have a directory.

make bench-serving ARGS="calls frames http memory"
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import uvloop
from starlette.responses import Response
from starlette.routing import Route

import stream_cp
from benchmarks.speed.standalone_task import EVENTS, LABELS, StandaloneTask
from stream_cp.cli import app as command_line
from stream_cp.serve import app

TASKS, ROUNDS, DELAY = ("regression", "classification"), 5, 50
CLASSES = [*"abcdefghij"]


def table(task, rows, first=0, spread=0.3):
    rng = np.random.default_rng(first)
    frame = pd.DataFrame({"id": [f"order-{number}" for number in range(first, first + rows)]})
    if task == "regression":
        return frame.assign(prediction=rng.normal(size=rows), label=rng.normal(size=rows))
    chances = rng.dirichlet(np.full(10, spread), rows)
    labels = np.array(CLASSES)[(chances.cumsum(axis=1) > rng.random((rows, 1))).argmax(axis=1)]
    return frame.assign(
        prediction=[dict(zip(CLASSES, row, strict=True)) for row in chances.tolist()], label=labels
    )


@contextmanager
def new_job(task, **settings):
    with (
        tempfile.TemporaryDirectory() as directory,
        stream_cp.Job({"task": task, "state.directory": directory, **settings}) as job,
    ):
        yield job


def seconds(call, *arguments, **options):
    began = time.process_time()
    call(*arguments, **options)
    return time.process_time() - began


def calls(rows=40_000, block=500):
    """The job and a worker's task take turns, so that both meet the same machine."""

    def transact(task, topic, records):
        for record in records:
            task.add(topic, [(1_700_000_000_000, record)])
            for _ in task.transactions():
                pass

    for task in TASKS:
        frame, spent = table(task, rows), np.zeros(4)
        worker = StandaloneTask([f"task={task}", "labels.topic=labels"])
        with new_job(task) as job:
            for start in range(0, rows, block):
                for at, (field, call, topic) in enumerate(
                    [("prediction", job.predict, EVENTS), ("label", job.label, LABELS)]
                ):
                    records = frame[["id", field]][start : start + block].to_dict("records")
                    spent[at] += seconds(list, map(call, records))
                    spent[2 + at] += seconds(
                        transact, worker, topic, [json.dumps(each).encode() for each in records]
                    )
        for name, own, reference in zip(
            ("predict", "label"), spent[:2] / rows * 1e6, spent[2:] / rows * 1e6, strict=True
        ):
            print(f"{task} {name}: {own:.0f} µs, {own / reference:.2f} of a transaction ({reference:.0f} µs)")


def frames(rows=300_000, step=30_000):
    def apart(task, frame):
        with new_job(task) as job:
            for start in range(0, rows, step):
                job.predict_many(frame[["id", "prediction"]][start : start + step])
                job.label_many(frame[["id", "label"]][start : start + step])

    def together(task, frame):
        with new_job(task) as job:
            job.predict_many(frame)

    def backtest(task, frame, delay):
        return stream_cp.replay(frame, {"task": task}, delay=delay).regions

    for task in TASKS:
        frame = table(task, rows)
        for run, delay in ((apart, step), (together, 0)):
            pairs = [
                (seconds(run, task, frame), seconds(backtest, task, frame, delay)) for _ in range(ROUNDS)
            ]
            own, ratio = median(each[0] for each in pairs) / rows * 1e6, median(a / b for a, b in pairs)
            print(f"{task}, events and labels {run.__name__}: {own:.1f} µs a row, {ratio:.2f} of a backtest")


def memory(events=10_000_000, step=10_000):
    """Events come 100 a second. One in ten is never labelled."""
    settings = {"calibration.window_size": 10_000, "events.time": "at", "labels.wait": "1h"}
    with new_job("regression", **settings) as job:
        for first in range(0, events, step):
            frame = table("regression", step, first).assign(at=1.7e9 + np.arange(first, first + step) / 100)
            for event in frame[["id", "prediction", "at"]][:200].to_dict("records"):
                job.predict(event)
            job.predict_many(frame[["id", "prediction", "at"]][200:])
            job.label_many(frame[["id", "label"]][frame.index % 10 > 0])
            if (first + step) % (events // 10) == 0:
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4_096
                print(f"{first + step:>12,} events: {resident / 1e6:.0f} MB", flush=True)


def with_echo(*arguments):
    """The command, with a route that only sends its body back."""

    async def echo(request):
        return Response(await request.body(), media_type="application/json")

    def application(*given, usual=app.application):
        made = usual(*given)
        made.router.routes.insert(0, Route("/echo", echo, methods=["POST"]))
        return made

    app.application = application
    command_line(["serve", *arguments])


def requests(ids, echoes):
    """Each event, and the label of an earlier one."""
    waiting = []
    for id in ids:
        waiting.append(("/label", b'{"id":"order-%d","label":%d.25}' % (id, id * 7_919 % 1_000)))
        for path, body in [("/predict", b'{"id":"order-%d","prediction":500.5}' % id), *waiting[:-DELAY]]:
            head = f"POST {'/echo' if echoes else path} HTTP/1.1\r\nHost: localhost\r\n"
            yield f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
        del waiting[:-DELAY]


async def load(port, source, total, rate=None):
    """The rate, and each latency. At a set `rate` that counts from when the request was due."""
    latencies, numbers, began = [], iter(range(total)), time.perf_counter() + 0.1

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            if rate:
                await asyncio.sleep((due := began + number / rate) - time.perf_counter())
            start = min(time.perf_counter(), due) if rate else 0
            writer.write(next(source))
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
            latencies.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(32)))
    return total / (time.perf_counter() - began + 0.1), latencies


def http():
    with tempfile.TemporaryDirectory() as directory:
        (config := Path(directory, "job.toml")).write_text(
            f'task = "regression"\nstate.directory = "{directory}"'
        )
        command = [sys.executable, "-m", "benchmarks.serving", "with_echo", config, "--address=127.0.0.1:0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = int(server.stderr.readline().rpartition(":")[2])
                sources = requests(count(), False), requests(count(), True)
                rates = [[uvloop.run(load(port, each, 40_000))[0] for each in sources] for _ in range(ROUNDS)]
                own, ratio = median(each[0] for each in rates), median(a / b for a, b in rates)
                print(f"32 connections: {own:,.0f} requests a second, {ratio:.2f} of the echo's")
                for name, source in zip(("the job", "the echo"), sources, strict=True):
                    ms = np.quantile(uvloop.run(load(port, source, 15_000, 500))[1], [0.5, 0.99, 1]) * 1e3
                    print(f"500/s, {name}: median {ms[0]:.1f} ms, p99 {ms[1]:.1f} ms, most {ms[2]:.0f} ms")
            finally:
                server.terminate()


if __name__ == "__main__":
    if sys.argv[1:2] == ["with_echo"]:
        with_echo(*sys.argv[2:])
    for name in sys.argv[1:] or ["calls", "frames", "http", "memory"]:
        {"calls": calls, "frames": frames, "http": http, "memory": memory}[name]()
