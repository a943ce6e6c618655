"""Time labels: their grammar, their positions on an axis, and the periods that rows cover."""
