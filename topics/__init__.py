"""The wire contract: what each topic holds, and how the topics are configured.

Start at `messages` for the public topics, and at `records`, `heads` and `tasks` for the internal
ones. `specs` has their names and configs. `codec` and `plain` decode input, and `admin` creates the
topics.
"""
