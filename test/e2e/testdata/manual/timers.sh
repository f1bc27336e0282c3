#!/bin/bash
kaon fn create --name report --code hello.py
