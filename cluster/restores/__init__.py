"""Finding that the database is a logical copy, and making it safe to start nodes on."""
