"""`ngram serve`: a page in the browser, and routes that apps can call.

In: named models, and HTTP requests. Out: the JSON of `api/results.py`, and the files in `page/`.
Order: `app` checks a request's sender and reads it. `routes` checks its arguments and answers it:
at once if that is sure to be quick, and otherwise in one of the `workers`, which can be stopped.
"""
