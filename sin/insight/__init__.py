"""Questions about a stream and its labels. Each module answers one, for any kind of model.

`audit`: how accurate is a label? `review`: which items should a person look at? `explanation`: why
this score? `discovery`: which topics have no label? `drift`: what has changed? `search`: which
items are like this one? `suspects`: which examples are wrong? `clustering` finds the topics for
both discovery and drift.
"""
