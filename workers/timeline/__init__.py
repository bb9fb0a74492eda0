"""What the web console draws of a query: its timeline, and the state at one moment."""
