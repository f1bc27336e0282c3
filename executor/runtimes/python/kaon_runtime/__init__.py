"""Kaon's Python runtime. Start with runtime.py."""
