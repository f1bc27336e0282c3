#!/bin/bash
kaon fn create --name hello --code hello.py
