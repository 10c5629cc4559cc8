"""The rivals, each written as its documentation shows."""
