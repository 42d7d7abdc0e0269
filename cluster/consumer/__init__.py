"""Takes tasks and results from RabbitMQ, in a process of its own on each node.

- process.py: connects, and connects again after any failure.
- session.py: one connection: declares the queues, and reads those that nobody does.
- reader.py: one queue: takes its messages in batches, and acknowledges them.
- receipts.py: commits a batch, leaving out the messages that were applied before.
- formats.py: parses a message into an instruction: schedule, unschedule or result.
- applying.py: carries instructions out, with the operations that the API uses too.
"""
