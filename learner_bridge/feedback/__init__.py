"""Models in use: the feedback file that lists them, the route that serves them, and their health."""
