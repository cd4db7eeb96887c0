"""`ngram serve`: a page in the browser, and routes that apps can call.

In: named models, and HTTP requests. Out: the JSON of `api/results.py`, and the files in `page/`.
Order: `running` opens the port. `app` reads a request, and `limits` checks its sender and its
arguments. `routes` answers it: at once if that is sure to be quick, and otherwise in one of the
`workers`, which can be stopped.
"""
