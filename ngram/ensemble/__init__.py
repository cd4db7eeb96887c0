"""Word classes and the cache, built on the stages of the plain model."""
