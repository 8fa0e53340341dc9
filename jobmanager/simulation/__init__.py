"""Replays a trace of jobs through the scheduler, beside two simple policies."""
