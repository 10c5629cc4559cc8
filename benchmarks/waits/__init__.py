"""How long users wait for each command, route and Python call. `steps` lists what is timed."""
