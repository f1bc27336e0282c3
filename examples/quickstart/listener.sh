#!/bin/sh
# Gets every event of the topic "answers".
echo "event $HTTP_CE_CAUSATIONID was answered: $(cat)" >&2
