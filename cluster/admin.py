"""The cluster's tables in the admin. Nodes write them: people may only look, drain and dismiss."""

from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest

from cluster import operations
from cluster.consumer.models import BrokerLink, DeadLetter, Inbox, Receipt
from cluster.models import (
    IS_ALIVE,
    Acknowledgement,
    DatabaseServer,
    Event,
    Leadership,
    Node,
    Tally,
    TallyMark,
    TraceMark,
)
from cluster.operations import set_draining
from jobs.admin.base import CappedPaginator, RoleAdmin, actor_of
from jobs.models import Role
from jobs.schedules.words import counted


@admin.register(Node)
class NodeAdmin(RoleAdmin[Node]):
    list_display = ("name", "state", "is_leader", "role", "host", "version", "last_heartbeat")
    list_filter = ("role", "draining", "stopped")
    search_fields = ("name", "host")
    actions = ("drain", "undrain", "dismiss")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Node]:
        return Node.objects.with_status().order_by("-pk")

    def state(self, node: Node) -> str:
        return node.state

    @admin.display(boolean=True, description="Leader")
    def is_leader(self, node: Node) -> bool:
        return node.leader

    @admin.action(description="Drain selected nodes", permissions=["operate"])
    def drain(self, request: HttpRequest, nodes: QuerySet[Node], draining: bool = True) -> None:
        names = {node.name for node in nodes.filter(IS_ALIVE)}
        for name in names:
            set_draining(actor_of(request), name, draining)
        verb = "Drained" if draining else "Undrained"
        self.message_user(request, f"{verb} {counted(len(names), 'live node')}.")

    @admin.action(description="Undrain selected nodes", permissions=["operate"])
    def undrain(self, request: HttpRequest, nodes: QuerySet[Node]) -> None:
        self.drain(request, nodes, draining=False)

    @admin.action(description="Dismiss selected nodes that have gone", permissions=["operate"])
    def dismiss(self, request: HttpRequest, nodes: QuerySet[Node]) -> None:
        names = {node.name for node in nodes.filter(ended_at__isnull=False)}
        for name in names:
            operations.dismiss(actor_of(request), name)
        self.message_user(request, f"Dismissed {counted(len(names), 'node')}.")


@admin.register(Event)
class EventAdmin(RoleAdmin[Event]):
    paginator = CappedPaginator
    list_display = ("at", "node", "kind", "message")
    list_filter = ("kind", "at")
    search_fields = ("node", "message")


@admin.register(Acknowledgement)
class AcknowledgementAdmin(RoleAdmin[Acknowledgement]):
    reader = Role.VIEWER  # A subject may name a job of any group.
    list_display = ("kind", "subject", "by", "at")


@admin.register(Leadership)
class LeadershipAdmin(RoleAdmin[Leadership]):
    list_display = ("__str__", "since")


@admin.register(DatabaseServer)
class DatabaseServerAdmin(RoleAdmin[DatabaseServer]):
    reader = Role.VIEWER
    list_display = ("address", "timeline", "started_at")


@admin.register(BrokerLink, DeadLetter, Inbox, Receipt)
class ConsumerAdmin(RoleAdmin[Model]):
    reader = Role.ADMIN  # A dead letter may hold a credential.
    paginator = CappedPaginator


@admin.register(Tally)
class TallyAdmin(RoleAdmin[Tally]):
    reader = Role.VIEWER
    paginator = CappedPaginator
    list_display = ("start", "span", "node", "state", "band", "runs")
    sortable_by = ()


@admin.register(TallyMark)
class TallyMarkAdmin(RoleAdmin[TallyMark]):
    reader = Role.VIEWER
    fields = ("passed", "newest")


@admin.register(TraceMark)
class TraceMarkAdmin(RoleAdmin[TraceMark]):
    reader = Role.VIEWER
    fields = ("passed", "since")
