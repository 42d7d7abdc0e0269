"""The pages that need nodes."""
