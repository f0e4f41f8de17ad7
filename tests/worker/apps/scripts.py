"""Handlers that do what scripts do. Each is declared as NAME.EXECUTOR. See chores.py for marks."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from wakeline import App, Retry, State, current_job

app = App()
ONCE = Retry(attempts=1)
MARKS = Path(os.environ["MARKS"])
loops = []
uses = Counter()
threads = set()


def mark(name, pid=None):
    (MARKS / name).write_text(str(pid or os.getpid()))


def everywhere(function):
    async def on_loop():
        return await asyncio.to_thread(function)

    name = function.__name__
    app.job(f"{name}.loop", retry=ONCE)(on_loop)
    app.job(f"{name}.thread", retry=ONCE)(function)
    return app.job(f"{name}.process", retry=ONCE, executor="process")(function)


@app.lifespan
@contextlib.asynccontextmanager
async def remember_loop():
    loops.append(asyncio.get_running_loop())
    yield


if os.environ.get("SCOPED"):
    app.scope(contextlib.AsyncExitStack)


@everywhere
def pools():
    with multiprocessing.Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    with ProcessPoolExecutor(1) as executor:
        return executor.submit(abs, -3).result()


@everywhere
def terminate_at_once():
    statuses = set()
    for _ in range(10):
        process = multiprocessing.Process(target=time.sleep, args=(20,))
        process.start()
        process.terminate()
        process.join()
        statuses.add(process.exitcode)
    return sorted(statuses)


@everywhere
def inherited():
    script = (
        "import signal as s, sys; print(sorted(s.pthread_sigmask(s.SIG_BLOCK, ())), "
        "[s.getsignal(n) is s.SIG_IGN for n in (s.SIGTERM, s.SIGINT)], repr(sys.stdin.read()))"
    )
    return subprocess.check_output([sys.executable, "-S", "-c", script], text=True).strip()


@everywhere
def own_loop():
    lifespans = asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "lifespan's"), loops[0])
    return [asyncio.run(asyncio.sleep(0, "own")), lifespans.result(20)]


def fork_and(end):
    if not (pid := os.fork()):
        return end()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


for kind, end in {"exits": lambda: sys.exit(7), "raises": lambda: 1 / 0, "returns": int}.items():

    async def fork_on_loop(end=end):
        return fork_and(end)

    app.job(f"fork_{kind}.loop", retry=ONCE)(fork_on_loop)
    for executor in ("thread", "process"):
        app.job(f"fork_{kind}.{executor}", retry=ONCE, executor=executor)(
            lambda end=end: fork_and(end)
        )


@app.job("alarm", retry=ONCE, executor="process")
def alarm():
    def ring(*_):
        raise InterruptedError

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    with contextlib.suppress(InterruptedError):
        time.sleep(20)
        return "slept"
    signal.alarm(600)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return "rang"


@app.job("left_over", retry=ONCE, executor="process")
async def left_over():
    heard = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.set)
    signal.raise_signal(signal.SIGUSR1)
    await heard.wait()
    return [signal.alarm(0), signal.getsignal(signal.SIGTERM) is signal.SIG_DFL]


@app.job("own_session", retry=ONCE, executor="process")
def own_session():
    mark("grandchild", subprocess.Popen(["sleep", "90"], start_new_session=True).pid)
    time.sleep(90)


def run_a_program(name):
    with subprocess.Popen(["sleep", "90"]) as program:
        mark(name, program.pid)
    mark(f"{name}-raises")
    raise RuntimeError(f"the program exited with {program.returncode}")


@everywhere
def shell_out():
    run_a_program(current_job().name)


if os.environ.get("OBSERVE"):

    @app.observer("shell_out", from_start=True, name="shell_out.loop", retry=ONCE)
    def observe(transition):
        run_a_program("shell_out.observer")


def hang_once(name):
    """Returns whether the thread of the first call has gone with its process's image."""
    if not (MARKS / name).exists():
        mark(name, subprocess.Popen(["sleep", "90"]).pid)
        hang_once.hanging = True
        time.sleep(90)
    return not hasattr(hang_once, "hanging")


@app.job("hang.thread", timeout=1, retry=Retry(attempts=2, backoff=0))
def hang_in_thread():
    return hang_once("hang")


@app.job("hang.loop", timeout=1, retry=Retry(attempts=2, backoff=0))
async def hang_on_loop():
    return hang_once("hang")


@app.job("hang.observer", queue="observed")
def observed():
    return True


if os.environ.get("HANG"):

    @app.observer("hang", from_start=True, states=[State.SUCCEEDED], timeout=0.5)
    def hang_in_observer(transition):
        if hang_once("hang"):
            mark("delivered")


@app.job("current_loop", retry=ONCE, executor="process")
def current_loop(then: str):
    loop = asyncio.get_event_loop()
    loop.run_until_complete(asyncio.sleep(0))
    uses[loop] += 1
    if then == "run another":
        asyncio.run(asyncio.sleep(0))
    elif then == "close it":
        loop.close()
    return uses[loop]


async def cancel_all_tasks():
    mine = asyncio.create_task(asyncio.sleep(20))
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    return others == {mine}


app.job("all_tasks.loop", retry=ONCE)(cancel_all_tasks)
app.job("all_tasks.thread", retry=ONCE)(lambda: asyncio.run(cancel_all_tasks()))
app.job("all_tasks.process", retry=ONCE, executor="process")(cancel_all_tasks)


@app.job("threads_started", retry=ONCE, executor="process")
def threads_started():
    threads.update(threading.enumerate())
    return len(threads)


@app.job("take_signals", retry=ONCE)
async def take_signals():
    """As a server or a browser's driver does, when a handler starts and stops one."""
    loop, numbers = asyncio.get_running_loop(), (signal.SIGTERM, signal.SIGINT)
    before = [signal.getsignal(each) for each in numbers]
    for number in numbers:
        loop.add_signal_handler(number, int)
    loop.remove_signal_handler(signal.SIGTERM)
    async with asyncio.timeout(5):
        while [signal.getsignal(each) for each in numbers] != before:
            await asyncio.sleep(0.02)


@app.job("lend_loop", retry=ONCE, executor="process")
def lend_loop():
    """Lasts until another thread runs the loop, and slows this one so that the other is ahead."""
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loops[0]).result(20)
    sys.setprofile(lambda *_: time.sleep(0.0001))


@app.job("on_main_thread", retry=ONCE, executor="process")
async def on_main_thread():
    sys.setprofile(None)
    return threading.current_thread() is threading.main_thread()
