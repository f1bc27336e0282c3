"""Starts Kaon's Python runtime."""

import sys

from kaon_runtime.runtime import main

del sys.path[0]  # a function must not find this folder's modules in place of its own
main()
