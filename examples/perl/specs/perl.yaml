apiVersion: fission.io/v1
kind: Environment
metadata:
  name: perl
spec:
  version: 3
  runtime:
    command: [perl, ./runtime.pl]
  fileExtensions: [pl]
---
kind: ArchiveUploadSpec
name: perl-code
include: [hello.pl]
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: perl
spec:
  environment: {name: perl}
  deployment: {url: "archive://perl-code"}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: perl
spec:
  environment: {name: perl}
  package:
    packageref: {name: perl}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: perl
spec:
  relativeurl: /perl
  methods: [GET, POST]
  functionref: {type: name, name: perl}
