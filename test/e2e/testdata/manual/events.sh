#!/bin/bash
kaon fn create --name bill --code hello.py
kaon fn create --name resize --code hello.py --url /resize --method POST
ID=$(curl -X POST localhost:8080/resize -H "Prefer: respond-async" | cut -d'"' -f4)
kaon invocation get "$ID" --wait 1m
