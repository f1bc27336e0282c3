kind: ArchiveUploadSpec
name: flaky-code
include: [flaky.sh]
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: flaky
spec:
  environment: {name: quickstart}
  deployment: {url: "archive://flaky-code"}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: flaky
spec:
  environment: {name: quickstart}
  package:
    packageref: {name: flaky}
---
# A call is stored and answered with 202. What the function answers in the end goes to a topic.
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: flaky
spec:
  relativeurl: /flaky
  methods: [POST]
  functionref: {type: name, name: flaky}
  invocationMode: async
  respTopic: answers
---
kind: ArchiveUploadSpec
name: listener-code
include: [listener.sh]
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: listener
spec:
  environment: {name: quickstart}
  deployment: {url: "archive://listener-code"}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: listener
spec:
  environment: {name: quickstart}
  package:
    packageref: {name: listener}
---
apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata:
  name: listener
spec:
  topic: answers
  functionref: {type: name, name: listener}
