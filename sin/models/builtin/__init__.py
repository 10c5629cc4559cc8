"""SIN for any domain. It has no past labels, and its weights read only standardised scores.

`background` measures items against a sample of the stream. `views` scores them in several ways for
one label. `learner` weighs those scores, and `table` serves the heads that result.
"""
