"""From input records to messages, for the tagger and the intake alike.

Start at `decoding`. `feeds` maps a user's own format to ours, and `registry` decodes the formats of
a schema registry.
"""
