kind: ArchiveUploadSpec
name: report-code
include: [report.sh]
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: report
spec:
  environment: {name: binary}
  deployment: {url: "archive://report-code"}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: report
spec:
  environment: {name: binary}
  package:
    packageref: {name: report}
---
# Six fields start with seconds, so this is every five. "30 2 * * *" would be each night.
apiVersion: fission.io/v1
kind: TimeTrigger
metadata:
  name: report
spec:
  cron: "*/5 * * * * *"
  timezone: Europe/Paris
  functionref: {type: name, name: report}
  catchUp: latest
  respTopic: reports
