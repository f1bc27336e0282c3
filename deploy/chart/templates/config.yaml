{{- $name := include "kaon.name" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "kaon.labels" . | nindent 4 }}
data:
  function-pod.yaml: {{ toJson .Values.functionPod | quote }}
{{- if not .Values.token.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-token
  labels: {{- include "kaon.labels" . | nindent 4 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) (lookup "v1" "Secret" .Release.Namespace (printf "%s-token" $name)) }}
{{- end }}
