"""The wire contract: what each topic holds, and how the topics are configured.

Start at `messages` for the public topics, `records` and `tasks` for the internal ones, and `specs`
for their names and configs. `codec` and `plain` decode input, and `admin` creates the topics.
"""
