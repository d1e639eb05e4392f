{{- if .Values.exposeDashboard }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "phalanx.name" . }}-web
  labels: {{- include "phalanx.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "phalanx.labels" . | nindent 4 }}
    app.kubernetes.io/component: web
  ports:
    - {name: web, port: 8080, targetPort: web}
{{- end }}
