kind: ArchiveUploadSpec
name: pipeline-code
include: [steps.js]
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: pipeline
spec:
  environment: {name: node}
  deployment: {url: "archive://pipeline-code"}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: check
spec:
  environment: {name: node}
  package:
    packageref: {name: pipeline}
    functionName: steps.check
---
apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata:
  name: check
spec:
  topic: orders
  functionref: {type: name, name: check}
  respTopic: checked
  errorTopic: outcomes
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: price
spec:
  environment: {name: node}
  package:
    packageref: {name: pipeline}
    functionName: steps.price
---
apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata:
  name: price
spec:
  topic: checked
  functionref: {type: name, name: price}
  respTopic: priced
  errorTopic: outcomes
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: confirm
spec:
  environment: {name: node}
  package:
    packageref: {name: pipeline}
    functionName: steps.confirm
---
apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata:
  name: confirm
spec:
  topic: priced
  functionref: {type: name, name: confirm}
  respTopic: outcomes
  errorTopic: outcomes
