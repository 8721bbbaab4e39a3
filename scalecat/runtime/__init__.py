"""Row blocks, passes over them, and the cluster that runs the passes."""
