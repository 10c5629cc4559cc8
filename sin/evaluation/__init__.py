"""Measure how well a model, and the baselines beside it, learn labels that they never saw.

Start with `run`. A `request` says what to measure, `plan` turns it into `task_set`s that are drawn
under one of the `protocols`, and `split_methods` builds the `methods` that are scored on them.
`results` and `report` show the outcome. `gold` scores labels that are taught already.
"""
