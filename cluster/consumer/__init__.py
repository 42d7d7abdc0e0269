"""Takes tasks and results from RabbitMQ, in a process of its own on each node.

link (the broker) ──▶ reading (formats) ──▶ ledger (once only) ──▶ orders (operations)
"""
