#!/bin/bash
kaon fn create --code hello.py --url /hello --method POST
ID=$(curl -X POST localhost:8080/hello -H "Prefer: respond-async" | cut -d'"' -f4)
kaon invocation get "$ID" --wait 1m
