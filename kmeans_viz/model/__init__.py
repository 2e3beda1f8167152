"""A run with its data and display options: the context, its steps, and the projection onto a plot."""
