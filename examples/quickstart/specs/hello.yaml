apiVersion: fission.io/v1
kind: Environment
metadata:
  name: quickstart
spec:
  version: 3
  runtime:
    image: fission/binary-env
---
kind: ArchiveUploadSpec
name: quickstart-code
include:
  - hello.sh
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: quickstart
spec:
  environment:
    name: quickstart
  deployment:
    url: archive://quickstart-code
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: quickstart
spec:
  environment:
    name: quickstart
  package:
    packageref:
      name: quickstart
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: quickstart
spec:
  relativeurl: /quickstart
  methods: [GET]
  functionref:
    type: name
    name: quickstart
