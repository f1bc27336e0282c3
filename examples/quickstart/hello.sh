#!/bin/sh
# What this prints is the answer; what it writes to stderr shows in the server's terminal.
echo "answering event $HTTP_CE_ID" >&2
echo "Hello from Kaon! This call was a CloudEvent of type $HTTP_CE_TYPE."
