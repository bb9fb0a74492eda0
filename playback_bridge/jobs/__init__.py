"""Jobs: reading them from files and logs, recording what they depend on, and the repository that keeps them."""
