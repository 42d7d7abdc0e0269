import asyncio
import gc
import os
import random
import socket
import subprocess
import sys
from collections import Counter

import pytest

from cluster.runner.python_workers import pool as pool_module
from cluster.runner.python_workers.pool import WorkerPool
from cluster.runner.python_workers.worker import Worker
from jobs.actions.attempt import Attempt, WorkerDied
from jobs.actions.output import Output

QUICK = ("silent", "prints", "fails", "returns")
UPSETTING = ("returns much", "prints much", "slow", "slow", "slow", "changes", "dies", "hangs")


class Pool(WorkerPool):
    """Of real processes. It replaces each that goes, as the sentinel does."""

    def __init__(self, size, log):
        super().__init__()
        self.log, self.processes, self.upset_batches = log, [], 0
        for _ in range(size):
            self._spawn()

    def _spawn(self):
        (ours, theirs), (reading, writing) = socket.socketpair(), os.pipe()
        command = [sys.executable, "-m", "tests.rig.worker", str(theirs.fileno())]
        self.processes.append(
            subprocess.Popen(
                command, stdout=writing, pass_fds=[theirs.fileno()], start_new_session=True
            )
        )
        theirs.close()
        os.close(writing)
        self._add_idle(Worker(self.processes[-1].pid, ours.detach(), reading))

    def _discard(self, worker):
        super()._discard(worker)
        self._spawn()

    def _may_wait_for_long(self, _):
        return True

    def _give_back(self, waiters):
        self.upset_batches += bool(waiters)
        super()._give_back(waiters)

    def start(self, kind, number):
        attempt = Attempt(number, "", 1, "job", "", {}, {}, self, Output())
        request = {"function": "tests.rig.worker.behave", "args": [kind, number, str(self.log)]}
        request |= {"kwargs": {}, "env": {}, "needs_outputs": True, "largest_outputs": 10**6}
        return asyncio.create_task(self.call(request, attempt)), attempt

    def called(self):
        return [int(line) for line in self.log.read_text().split()]


@pytest.fixture
def in_a_pool(tmp_path, caplog):
    def run(size, scenario):
        async def main():
            pool = Pool(size, log)
            try:
                async with asyncio.timeout(120):
                    await scenario(pool)
            finally:
                pool._spawn = lambda: None
                for process in pool.processes:
                    process.kill()
                    process.wait()
                for worker in pool._idle:
                    worker.close()

        (log := tmp_path / "calls").touch()
        asyncio.run(main())
        gc.collect()  # A future logs an error that nobody read as it is collected.
        assert "Traceback" not in caplog.text

    return run


def test_runs_get_a_worker_in_the_order_in_which_they_asked(in_a_pool):
    async def scenario(pool):
        tasks = [pool.start("silent", number)[0] for number in range(200)]
        await tasks[0]  # The next asks just as the worker comes free.
        await asyncio.gather(*tasks, pool.start("silent", 200)[0])
        assert pool.called() == list(range(201))

    in_a_pool(1, scenario)


@pytest.mark.parametrize("seed", range(3))
def test_each_run_of_a_batch_is_called_once_and_has_its_own_output_and_end(in_a_pool, seed):
    chance = random.Random(seed)
    kinds = [chance.choice(QUICK) for _ in range(1500)]
    for number, kind in zip(chance.sample(range(1500), 16), UPSETTING * 2, strict=True):
        kinds[number] = kind

    async def cancel_once_it_prints(task, attempt):
        while not attempt.output.size:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        task.cancel()

    async def scenario(pool):
        runs = [pool.start(kind, number) for number, kind in enumerate(kinds, 1)]
        hung = [run for run, kind in zip(runs, kinds, strict=True) if kind == "hangs"]
        await asyncio.gather(*(cancel_once_it_prints(*run) for run in hung))
        ends = await asyncio.gather(*(task for task, _ in runs), return_exceptions=True)

        assert sorted(pool.called()) == list(range(1, 1501))
        assert pool.upset_batches
        for kind, (_, attempt), end in zip(kinds, runs, ends, strict=True):
            number, printed = attempt.id, attempt.output.text()
            errors = {"dies": WorkerDied, "hangs": asyncio.CancelledError}
            if kind in errors:
                assert isinstance(end, errors[kind])
            else:
                assert end == (f"SystemExit: {number}" if kind == "fails" else None)
            assert (attempt.outputs or {}).get("n") == (number if "returns" in kind else None)
            own = printed.partition("{")[0].partition("x")[0]
            assert own == ("" if kind == "silent" else str(number))

    in_a_pool(2, scenario)


def test_a_cancel_in_a_batch_stops_no_other_run(in_a_pool):
    async def scenario(pool):
        runs = [pool.start("prints", number)[0] for number in range(1000)]
        while not (batch := [w for w in sent[-1:] if not w.has_ended.is_set()]):  # noqa: ASYNC110
            await asyncio.sleep(0)
        cancelled = [waiter.attempt.id for waiter in batch[0]._unanswered][::2]
        for number in cancelled:
            runs[number].cancel()
        ends = await asyncio.gather(*runs, return_exceptions=True)

        assert [number for number, end in enumerate(ends) if end is not None] == cancelled
        calls = Counter(pool.called())
        assert set(calls.values()) == {1}
        assert calls.keys() >= set(range(1000)) - set(cancelled)

    sent = []

    class Noted(pool_module.Batch):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            sent.append(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool_module, "Batch", Noted)
        in_a_pool(1, scenario)


def test_a_run_that_is_cancelled_as_it_hangs_in_a_batch_ends_quietly(in_a_pool):
    async def scenario(pool):
        await pool.start("silent", 0)[0]
        worker = pool._idle.pop()
        tasks = [pool.start(kind, 0)[0] for kind in ("hangs", "silent", "silent", "silent")]
        await asyncio.sleep(0)
        pool._add_idle(worker, seconds_a_run=0)
        tasks[0].cancel()

        ends = await asyncio.gather(*tasks, return_exceptions=True)

        assert [type(end) for end in ends] == [asyncio.CancelledError, *[type(None)] * 3]

    in_a_pool(1, scenario)


def test_a_request_that_cannot_be_sent_fails_no_other_run(in_a_pool):
    async def scenario(pool):
        kinds = ["silent"] * 500
        kinds[250] = os.fsdecode(b"\xe9")  # As an inherited variable that is not UTF-8 would be.
        tasks = [pool.start(kind, number)[0] for number, kind in enumerate(kinds)]
        ends = await asyncio.gather(*tasks, return_exceptions=True)

        assert [number for number, end in enumerate(ends) if end] == [250]

    in_a_pool(3, scenario)


def test_a_worker_whose_clock_is_faked_calls_no_run_twice(in_a_pool):
    async def scenario(pool):
        await pool.start("sets the clock back", 0)[0]  # As libfaketime does.
        kinds = {number: "silent" if number % 50 != 49 else "slow" for number in range(1, 300)}
        await asyncio.gather(*(pool.start(kind, number)[0] for number, kind in kinds.items()))

        assert pool.called() == list(range(300))

    in_a_pool(1, scenario)
