"""Users, and signing in by password or single sign-on."""
