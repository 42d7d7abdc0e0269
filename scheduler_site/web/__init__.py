"""The web server, its limits, the API's routes and the template loader."""
