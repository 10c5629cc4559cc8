"""kafka-python's clients, for the commands, the console and `LiveTagger`."""
