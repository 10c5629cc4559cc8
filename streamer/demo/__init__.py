"""The demo: a broker, a worker, and a small model-written sample of support tickets.

Start with `story.py`, which is what it shows. `stack.py` starts the broker and the worker.
"""
