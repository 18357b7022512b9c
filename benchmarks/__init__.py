"""Speed and memory, side by side with what people use today. docs/figures.md has the method."""
