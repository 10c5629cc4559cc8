"""backfiller."""
