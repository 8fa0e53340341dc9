"""Jobs, pods, quotas and their schemas. No I/O."""
