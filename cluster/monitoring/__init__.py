"""How the cluster is watched: metrics, probes, tallies and logs."""
