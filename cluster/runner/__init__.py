"""The part of a node that runs jobs: a django-q2 cluster, fed by one dispatcher."""
