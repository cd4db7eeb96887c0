"""The model file.

Order: `container` holds named arrays, `model_file` turns them into a model, and `soundness` checks
it before any kernel reads it.
"""
