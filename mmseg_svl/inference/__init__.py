"""Which files a prediction job writes, and where."""
