"""The transitions of triggers and runs. Each runs inside its caller's transaction."""
