"""Models on disk.

`dispatch` chooses between the model file (`native`) and `arpa`.
"""
