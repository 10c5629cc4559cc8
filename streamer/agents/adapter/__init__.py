"""The adapter learns a head for each label: `agent` takes the jobs, and `adapting` learns."""
