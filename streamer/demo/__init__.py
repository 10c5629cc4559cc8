"""The demo: a broker, a worker, and a small model-written sample of support tickets."""
