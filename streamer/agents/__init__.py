"""The six Faust agents, each beside its logic that needs no broker.

An item goes through the `tagger`. An annotation goes through `intake`, `joiner`, `collector` and
`adapter`, which turns it into a head for the tagger. The `backfiller` tags past items again. Start
at `base.Agent`, and then `tagger/agent.py`.
"""
