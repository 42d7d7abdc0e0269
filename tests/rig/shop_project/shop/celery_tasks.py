from celery import shared_task


@shared_task(bind=True)
def divide(self, above, below):
    return [self.request.id, above / below]
