"""Temporal's side of `workflows.py`. It runs in an interpreter that has `temporalio`.

It starts a workflow at each of the given instants, with a worker in the same process.
"""

import asyncio
import sys
import time
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from benchmarks import calls


@activity.defn
async def ping(port: int, path: str) -> None:
    calls.ping(port, path)


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, port: int, count: int, is_wide: bool) -> None:
        def step(path: str):
            minute = timedelta(minutes=1)
            return workflow.execute_activity(ping, args=[port, path], start_to_close_timeout=minute)

        if is_wide:
            await asyncio.gather(*(step("/step") for _ in range(count - 1)))
        else:
            for _ in range(count - 1):
                await step("/step")
        await step("/last")


async def main(address: str, port: str, count: str, shape: str, *instants: str) -> None:
    client = await Client.connect(address)
    async with Worker(
        client,
        task_queue="steps",
        workflows=[Steps],
        activities=[ping],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=500,
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(20),
    ):
        for instant in instants:
            await asyncio.sleep(float(instant) - time.time())
            arguments = [int(port), int(count), shape == "wide"]
            await client.execute_workflow(Steps.run, args=arguments, id=instant, task_queue="steps")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
