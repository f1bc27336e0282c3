kind: ArchiveUploadSpec
name: webhook-code
include: [webhook.js]
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: webhook
spec:
  environment: {name: node}
  deployment: {url: "archive://webhook-code"}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: verify
spec:
  environment: {name: node}
  package:
    packageref: {name: webhook}
    functionName: webhook.verify
  envFrom:
    - secretRef: {name: webhook, optional: true}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: forward
spec:
  environment: {name: node}
  package:
    packageref: {name: webhook}
    functionName: webhook.forward
  envFrom:
    - secretRef: {name: webhook, optional: true}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: notify
spec:
  environment: {name: node}
  package:
    packageref: {name: webhook}
    functionName: webhook.notify
  envFrom:
    - secretRef: {name: webhook, optional: true}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: webhook
spec:
  relativeurl: /webhook
  methods: [POST]
  functionref: {type: name, name: verify}
---
apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata:
  name: forward
spec:
  topic: deliveries
  functionref: {type: name, name: forward}
  retryFor: 24h
  backoffMax: 10m
---
apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata:
  name: notify
spec:
  topic: dead-letters
  functionref: {type: name, name: notify}
  retryFor: 24h
