"""The fault suite: people and crashes at random on a busy cluster, then a check of the promises.

It knows the product only as a user does, through the API and the command. What should have
happened is worked out from its own log of what it asked for.

    trial.py      One seed, from an empty database to a verdict
    cluster.py    The nodes, the web server and their links; api.py calls the server
    jobs.py       The kinds of job. A new one is an entry of KINDS
    steps.py      What the workflows among them do
    project.py    A Django project that enqueues tasks. store/ is its code
    actions/      What is done to them. A new action is a function, and an entry of its file's table
    log.py        What was asked for, and between which times it may have taken effect
    slots.py      The slots that were due, by that log
    evidence.py   The target's record of calls, and the product's history
    flows.py      A workflow in that evidence: its definition, and what each step gave
    checks/       The promises. A new check is a function, and an entry of CHECKS
"""
