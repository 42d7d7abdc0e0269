"""What nodes do for the whole cluster, a file for each duty, and the loop that calls them."""
