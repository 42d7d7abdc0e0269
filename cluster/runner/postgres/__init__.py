"""The store on PostgreSQL: every statement that the dispatcher causes is in this folder."""
