{{- $name := include "kaon.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-gateway
  labels: {{- include "kaon.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.gateway.serviceAnnotations }}
spec:
  type: {{ .Values.gateway.serviceType }}
  selector: {{- include "kaon.labels" . | nindent 4 }}
  ports: [{name: http, port: {{ include "kaon.port" . }}, targetPort: gateway}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-api
  labels: {{- include "kaon.labels" . | nindent 4 }}
spec:
  selector: {{- include "kaon.labels" . | nindent 4 }}
  ports: [{name: http, port: {{ include "kaon.port" . }}, targetPort: api}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  labels: {{- include "kaon.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "kaon.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports: [{name: peers, port: 6222}]
{{- if include "kaon.embedded" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-bus
  labels: {{- include "kaon.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "kaon.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports: [{name: nats, port: 4222, targetPort: bus}]
{{- end }}
{{- if .Values.networkPolicies }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kaon.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kaon.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}, {port: 8081}, {port: 4222}]
    - ports: [{port: 6222}]
      from:
        - podSelector:
            matchLabels:
              {{- include "kaon.labels" . | nindent 14 }}
              app.kubernetes.io/component: server
{{- end }}
