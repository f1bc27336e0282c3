{{- $name := include "kaon.name" . }}
{{- if and (include "kaon.embedded" .) (eq (int .Values.replicas) 2) }}
{{- fail "two replicas cannot outvote each other; set replicas to 1 or 3" }}
{{- end }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- if and (include "kaon.embedded" $) (ne (contains "--cluster-peers" (toJson .spec.template)) (eq (include "kaon.clustered" $) "true")) }}
{{- fail "the embedded bus cannot go between one replica and several; see \"Changing the number of replicas\" in docs/kubernetes.md" }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "kaon.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel # since none is ready before most are
  selector:
    matchLabels:
      {{- include "kaon.labels" . | nindent 6 }}
      app.kubernetes.io/component: server
  template: {{- include "kaon.pod" (merge (dict "component" "server") .) | nindent 4 }}
  {{- if include "kaon.embedded" . }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.storage.size }}}}
        {{- with .Values.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
  {{- end }}
{{- if .Values.gateway.extraReplicas }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-gateway
  labels: {{- include "kaon.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.gateway.extraReplicas }}
  selector:
    matchLabels:
      {{- include "kaon.labels" . | nindent 6 }}
      app.kubernetes.io/component: gateway
  template: {{- include "kaon.pod" (merge (dict "component" "gateway") .) | nindent 4 }}
{{- end }}
{{- range ternary (list "server" "gateway") (list "server") (gt (int .Values.gateway.extraReplicas) 0) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- include "kaon.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "kaon.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ . }}
{{- end }}
