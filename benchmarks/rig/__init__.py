"""What the fault run and the soak run share: a toy model, a broker, and workers."""
