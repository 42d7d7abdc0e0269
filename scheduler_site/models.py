from django.db import models


class KeyFingerprint(models.Model):
    """One row, by which a process can tell that its secret key is the cluster's."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_fingerprint")]

    def __str__(self) -> str:
        return self.digest[:12]
