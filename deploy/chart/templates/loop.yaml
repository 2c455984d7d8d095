{{- $flags := dict
  "git-token" "git-token-file"
  "ssh-key" "ssh-key"
  "known-hosts" "known-hosts"
  "ca" "ca-file"
  "allowed-signers" "allowed-signers"
  "webhook-secret" "webhook-secret-file"
  "slack-url" "slack-url-file"
  "notify-url" "notify-url-file"
  "commit-status-token" "commit-status-token-file"
}}
{{- $variables := dict
  "registry-config" "HELM_REGISTRY_CONFIG"
  "helm-repositories" "HELM_REPOSITORY_CONFIG"
}}
{{- $secret := .Values.secret }}
{{- if ne (empty $secret.name) (empty $secret.keys) }}
{{- fail "`secret.name` and `secret.keys` go together" }}
{{- end }}
{{- range $key, $url := pick .Values "repo" "statusRepo" }}
{{- if regexMatch "^[a-zA-Z]+://[^/:@]*:[^/@]+@" $url }}
{{- fail (printf "`%s` holds a password, which all who can list pods would see; use the Secret's git-token" $key) }}
{{- end }}
{{- end }}
{{- $webhook := has "webhook-secret" $secret.keys }}
{{- $shards := int .Values.shards }}
{{- range $shard := untilStep 1 (int (add1 $shards)) 1 }}
{{- $name := printf "%s-loop-%d" $.Release.Name $shard }}
{{- $labels := printf "%s\nreconciler.dev/shard: '%d'" (include "reconciler.labels" (list $ "loop")) $shard }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "reconciler.metadata" (list $ "loop" $name) | nindent 2 }}
spec:
  replicas: {{ $.Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (fromYaml $labels) $.Values.controllerLabels | toJson }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      {{- include "reconciler.pod" (list $ "loop" $labels) | nindent 6 }}
      containers:
        - name: loop
          {{- include "reconciler.container" $ | nindent 10 }}
          args:
            - run
            - {{ print "--repo=" (required "set `repo` to the Git remote" $.Values.repo) | quote }}
            {{- range $key, $value := pick $.Values "branch" "path" "cluster" "owner" "interval" "statusRepo" "gitAuthor" "commitStatus" "logFormat" }}
            {{- if $value }}
            - {{ printf "--%s=%s" (kebabcase $key) $value | quote }}
            {{- end }}
            {{- end }}
            - --shard={{ $shard }}/{{ $shards }}
            {{- range $.Values.namespaces }}
            - {{ print "--namespace=" . | quote }}
            {{- end }}
            - --lease-namespace={{ $.Release.Namespace }}
            - {{ print "--activator-namespace=" ($.Values.activator.namespace | default $.Release.Namespace) | quote }}
            - --metrics=[$(POD_IP)]:9090
            {{- if $webhook }}
            - --listen=[$(POD_IP)]:8080
            {{- end }}
            {{- range $secret.keys }}
            {{- if not (hasKey $variables .) }}
            {{- $unknown := printf "`secret.keys` takes %s; not %q" (keys $flags $variables | sortAlpha | join ", ") . }}
            - --{{ required $unknown (get $flags .) }}=/etc/reconciler/{{ . }}
            {{- end }}
            {{- end }}
            {{- range $.Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: RECONCILER_CACHE, value: /cache}
            {{- range $key, $variable := $variables }}
            {{- if has $key $secret.keys }}
            - {name: {{ $variable }}, value: /etc/reconciler/{{ $key }}}
            {{- end }}
            {{- end }}
            {{- if $.Values.sops.secretName }}
            - {name: SOPS_AGE_KEY_FILE, value: {{ print "/etc/sops/" $.Values.sops.ageKey | quote }}}
            {{- end }}
            {{- range $.Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
            {{- if $webhook }}
            - {name: webhook, containerPort: 8080}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe: # patient, since reading a large repository keeps the process busy
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 12
          resources: {{ toJson $.Values.resources }}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.sops.secretName }}
            - {name: sops, mountPath: /etc/sops, readOnly: true}
            {{- end }}
            {{- if $secret.name }}
            - {name: secret, mountPath: /etc/reconciler, readOnly: true}
            {{- end }}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: {{ quote $.Values.cacheSize }}}
        - name: tmp
          emptyDir: {}
        {{- with $.Values.sops.secretName }}
        - name: sops # optional, since a lost key must not stop the other services
          secret: {secretName: {{ quote . }}, defaultMode: 0440, optional: true}
        {{- end }}
        {{- if $secret.name }}
        - name: secret
          secret:
            secretName: {{ quote $secret.name }}
            defaultMode: 0440
            items:
              {{- range $secret.keys }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "reconciler.metadata" (list $ "loop" $name) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports: [{name: metrics, port: 9090, targetPort: metrics}]
---
{{ include "reconciler.disruptionBudget" (list $ "loop" $name $labels) }}
{{- end }}
{{- if $webhook }}
---
apiVersion: v1
kind: Service
metadata: {{- include "reconciler.metadata" (list . "webhook" (print .Release.Name "-webhook")) | nindent 2 }}
spec:
  selector: {{- include "reconciler.labels" (list . "loop") | nindent 4 }}
  ports: [{name: http, port: 80, targetPort: webhook}]
{{- end }}
