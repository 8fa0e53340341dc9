"""All Kubernetes I/O. It speaks raw JSON: the client's models are slow, and refuse some valid objects."""
