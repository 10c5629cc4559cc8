"""The worker's HTTP API, and the web console that uses it.

Start with `routes.py`, the table of the API. `server.py` serves it, behind `guard.py`. The console
is plain JavaScript modules in `static/`, which start at `main.js`.
"""
