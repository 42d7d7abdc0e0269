import asyncio

from cluster.runner.python_workers.pool import WorkerPool


def test_runs_get_a_worker_in_the_order_in_which_they_asked():
    served = []

    async def serve():
        pool, later = WorkerPool(), []

        class Worker:
            is_exiting, born_at = False, 0

            async def ask(self, request, _attempt):
                served.append(request)
                await asyncio.sleep(0)
                if request == 0:  # This one asks just as the worker comes free.
                    later.append(asyncio.create_task(pool.call(3, None)))

        pool._add_idle(Worker())
        await asyncio.gather(*(pool.call(number, None) for number in range(3)))
        await later[0]

    asyncio.run(serve())

    assert served == [0, 1, 2, 3]
