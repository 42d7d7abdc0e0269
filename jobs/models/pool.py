"""A limit that several jobs share across the cluster."""

from django.db import models

from jobs.specs.pool import PoolSpec


class Pool(models.Model):
    name = models.TextField(unique=True)
    size = models.PositiveIntegerField(
        null=True, blank=True, help_text="At most this many runs at once in the cluster."
    )
    rate = models.TextField(
        blank=True, db_default="", help_text="At most this many starts, such as 5/s or 100/m."
    )
    spacing = models.FloatField(null=True, blank=True, help_text="Its rate, as seconds per start.")
    last_turn_at = models.DateTimeField(
        null=True, blank=True, help_text="The latest start that its rate has given to a run."
    )

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @property
    def spec(self) -> PoolSpec:
        return PoolSpec.model_construct(size=self.size, rate=self.rate or None)
