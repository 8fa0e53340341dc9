"""Shares a Kubernetes GPU cluster among teams."""
