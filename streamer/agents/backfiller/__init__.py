"""The backfiller tags past items again: `agent` does the steps, and `tasks` holds the rules."""
