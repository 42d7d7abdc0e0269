"""The REST API for what `jobs` holds. `scheduler_site.api` lists the routers."""
