"""What Quartz's XML files and its database have in common, and Java's ways of storing things."""
