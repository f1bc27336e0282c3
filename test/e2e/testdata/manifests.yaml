# As Fission's command line writes them, with its nulls and empty fields.
apiVersion: fission.io/v1
kind: Package
metadata: {creationTimestamp: null, name: applied}
spec:
  deployment: {checksum: {}, literal: ZWNobyBhcHBsaWVkICRIVFRQX1hfRklTU0lPTl9QQVJBTVNfSUQK, type: literal}
  environment: {name: shell, namespace: ""}
  source: {checksum: {}}
status: {buildstatus: none, lastUpdateTimestamp: "2026-01-01T00:00:00Z"}
---
apiVersion: fission.io/v1
kind: Function
metadata: {creationTimestamp: null, name: applied}
spec:
  InvokeStrategy:
    ExecutionStrategy: {ExecutorType: poolmgr, MaxScale: 0, MinScale: 0, SpecializationTimeout: 120, TargetCPUPercent: 0}
    StrategyType: execution
  concurrency: 500
  configmaps: null
  environment: {name: shell, namespace: ""}
  functionTimeout: 60
  idletimeout: 120
  package: {packageref: {name: applied, namespace: ""}}
  requestsPerPod: 1
  resources: {}
  secrets: null
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {creationTimestamp: null, name: applied}
spec:
  createingress: true
  functionref: {functionweights: null, name: applied, type: name}
  host: ""
  ingressconfig: {annotations: null, host: shop.test, path: "/applied/{id}", tls: ""}
  method: ""
  methods: [GET]
  prefix: ""
  relativeurl: /applied/{id}
---
apiVersion: fission.io/v1
kind: TimeTrigger
metadata: {name: never}
spec: {cron: never, functionref: {name: applied, type: name}}
---
apiVersion: fission.io/v1
kind: TimeTrigger
metadata: {name: unreadable}
spec: {cron: "@daily", retryFor: soon, functionref: {name: applied, type: name}}
---
apiVersion: fission.io/v1
kind: Environment
metadata: {name: privileged}
spec:
  builder: {container: {name: "", resources: {}}}
  imagepullsecret: ""
  keeparchive: false
  resources: {}
  runtime:
    container: {name: "", resources: {}}
    image: fission/node-env
    podspec: {containers: null, hostNetwork: true}
  version: 3
