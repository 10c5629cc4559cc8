"""Showing an evaluation's results: as text tables, and as one self-contained HTML page."""
