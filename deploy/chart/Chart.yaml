apiVersion: v2
name: kaon
description: A function platform with a durable event bus
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
