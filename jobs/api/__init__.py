"""The REST API for what `jobs` holds. `scheduler_site.web.api` lists the routers."""
