"""The collector requests heads and writes receipts: `collector` decides, and `agent` publishes."""
