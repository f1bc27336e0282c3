#!/bin/bash
# The binary under test stands in for the one that this would install.
go() { :; }
