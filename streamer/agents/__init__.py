"""The Faust agents. Each is a thin shell around the logic beside it.

An agent takes a stream of batches and acknowledges each one after the broker has acknowledged
all that it published for it.
"""
