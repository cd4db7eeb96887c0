"""The model file.

Order: `container` holds named arrays, `model_file` turns them into a model, `soundness` checks it
before any kernel reads it, and `views` adds what a view of it has learned.
"""
