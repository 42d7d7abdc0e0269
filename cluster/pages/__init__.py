"""The overview and cluster pages. They read nodes, which `jobs` may not import."""
