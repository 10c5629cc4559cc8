"""Judge a run by its topics and docs/reference/messages.md. Start with `verdict`.

It imports nothing of the product, so that it cannot share the product's mistakes.
"""
