"""The daemon: observe rows and pods, decide, act."""
