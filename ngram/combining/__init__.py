"""Models become other models: merged, mixed or pruned."""
