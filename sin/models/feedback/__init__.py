"""Learning from people's answers, on top of any few-shot head. Start at `corrector.Corrector`.

`answers` is the regression that moves a head. `corrector` applies it, chooses the threshold and
keeps rejected items untagged. `training` meta-learns their weights from `simulated_people`.
"""
