"""What people can do. Every interface calls these: each checks its actor and is all or nothing."""
