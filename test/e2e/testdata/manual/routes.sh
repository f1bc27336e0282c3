#!/bin/bash
kaon fn create --name item --code hello.py
kaon fn create --name v1 --code hello.py
kaon fn create --name v2 --code hello.py
