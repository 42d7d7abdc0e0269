import python_job
from django.conf import settings
from django.db import connection
from django_tasks import task
from store.release import PATH  # Each deploy writes this module.


@task(takes_context=True)
def ship(context) -> None:
    """The target's record of the call outlasts a rollback of the write."""
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO shipments VALUES (%s)", [context.task_result.id])
    python_job.call(settings.TARGET_PORT, PATH)
