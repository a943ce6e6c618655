"""Maps and charts in Matplotlib."""
