"""The built-in learner: SIN for any domain, with no past labels. Start at `model`.

`items` encodes items, and `background` whitens them against a sample of the stream. `views` scores
them in several ways for one label, and `prior` weighs those scores. `learner` corrects the result
by people's answers and folds it into a head. `joint` lets the labels learn from each other,
`table` serves them, and `passages` deals with long texts. `training` meta-learns the weights, which
read only standardised scores and so fit any encoder.
"""
