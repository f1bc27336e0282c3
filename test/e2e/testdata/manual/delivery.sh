#!/bin/bash
kaon fn create --name bill --code refuse.py --url /bill --method POST
ID=$(curl -X POST localhost:8080/bill -H "Prefer: respond-async" | cut -d'"' -f4)
kaon invocation get "$ID" --wait 1m || true
