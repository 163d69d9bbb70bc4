"""One module for each tool: its parameters as the canonical objective, and back."""
