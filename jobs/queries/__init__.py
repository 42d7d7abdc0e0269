"""Finding and listing, shared by the pages, the API, the admin and the commands."""
