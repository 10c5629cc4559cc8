"""The evidence topic, folded: each label's names, settings and examples.

Start at `ledger.Ledger`. It resolves each item's statements with `verdicts`, indexes the result by
label in `verdict_index`, and keeps people's commands in a `LabelRegister`. `history` finds
past changes and takes them back. A review is an annotation marked `complete`, which also says no to
the labels that it leaves out.
"""
