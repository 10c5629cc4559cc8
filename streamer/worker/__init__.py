"""The running worker. Start at `service`, its life cycle, which also starts the `periodic` jobs.

`tuner` takes up requests to tune the encoder. `faust_overrides` holds every departure from Faust's
defaults, and `logs` shapes the log.
"""
