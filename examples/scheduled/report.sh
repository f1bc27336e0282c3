#!/bin/sh
# The event's time is the scheduled one, even for a run that is late or retried, so work from that and not from the clock.
echo "reporting for $HTTP_CE_TIME" >&2
echo "report for $HTTP_CE_TIME: $(df -P / | awk 'NR == 2 { print $5 }') of the disk is used"
