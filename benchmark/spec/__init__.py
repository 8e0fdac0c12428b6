"""What the benchmark fixes: its version, protocols, question sets and figures. Nothing here imports torch."""
