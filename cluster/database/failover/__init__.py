"""A main and a backup database. pg_auto_failover does all the electing and replicating."""
