#!/bin/sh
# Fails the first time that it sees an event, so that you can watch Kaon try again.
if [ "$HTTP_X_FISSION_INVOCATION_ATTEMPT" = 1 ]; then
	echo "attempt 1 at event $HTTP_CE_ID fails" >&2
	exit 1
fi
echo "done on attempt $HTTP_X_FISSION_INVOCATION_ATTEMPT"
