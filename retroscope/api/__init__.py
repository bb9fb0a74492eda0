"""The Python API: a store or a server, and what a query of it gives."""
