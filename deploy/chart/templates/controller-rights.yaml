{{- /* Kinds that are attached to a Service, and so are copied for each revision */}}
{{- define "reconciler.copiedPolicies" -}}
gateway.networking.k8s.io: [backendtlspolicies, backendlbpolicies]
gateway.networking.x-k8s.io: [xbackendtrafficpolicies]
gateway.k8s.aws: [targetgroupconfigurations]
inference.networking.x-k8s.io: [inferencemodelrewrites]
networking.gke.io:
  - gcpbackendpolicies
  - gcpsessionaffinitypolicies
  - gcptrafficdistributionpolicies
  - healthcheckpolicies
  - lbpolicies
security.istio.io: [authorizationpolicies, requestauthentications]
{{- end }}

{{- /* Kinds that seldom are, or that can do too much to be granted unasked */}}
{{- define "reconciler.watchedPolicies" -}}
extensions.istio.io: [trafficextensions, wasmplugins]
networking.gke.io: [gcpgatewaypolicies]
networking.istio.io: [envoyfilters]
policy.linkerd.io: [authorizationpolicies, httplocalratelimitpolicies]
telemetry.istio.io: [telemetries]
{{- end }}

{{- define "reconciler.loopRules" -}}
- apiGroups: [reconciler.dev]
  resources: [servicerollouts, experimentruns]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [reconciler.dev]
  resources: [servicerollouts/status, experimentruns/status]
  verbs: [patch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [controllerrevisions] # for an adoption, and for older templates if a ServiceRollout is lost
  verbs: [list]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [services, configmaps, secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes, grpcroutes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [inference.networking.k8s.io]
  resources: [inferencepools]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.istio.io]
  resources: [virtualservices, destinationrules]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [traefik.io]
  resources: [traefikservices]
  verbs: [get, list, watch, create, patch, delete]
{{- range $group, $resources := include "reconciler.copiedPolicies" . | fromYaml }}
- apiGroups: [{{ $group }}]
  resources: {{ toJson $resources }}
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- range $group, $resources := include "reconciler.watchedPolicies" . | fromYaml }}
- apiGroups: [{{ $group }}]
  resources: {{ toJson $resources }}
  verbs: [list, watch]
{{- end }}
- apiGroups: [""]
  resources: [pods] # patched to take them out of their Services, and deleted to update in place
  verbs: [get, list, watch, patch, delete]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices] # for a canary's last pod, and while a port moves
  verbs: [get, list, watch, create, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways] # asked whether they exist, and can mirror
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
{{- if not .Values.namespaces }}
- apiGroups: [""]
  resources: [nodes] # for a DaemonSet's stages
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces] # no patch, which could lower a namespace's Pod Security level
  verbs: [get, list, watch, create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions] # Helm installs them, but never upgrades them
  resourceNames: [servicerollouts.reconciler.dev, experimentruns.reconciler.dev]
  verbs: [get, patch]
{{- end }}
{{- with .Values.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- /* Takes the verbs for Leases, and those for the key that signs the activators'. */}}
{{- define "reconciler.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [{{ first . }}]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [reconciler-activator]
  verbs: [{{ last . }}]
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "reconciler.metadata" (list . "loop" (print .Release.Name "-loop")) | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- range .Values.namespaces | default (list "") }}
{{- include "reconciler.grant" (list $ "loop" "loop" . (include "reconciler.loopRules" $)) }}
{{- end }}
{{- $own := include "reconciler.leaseRules" (list "get, list, watch, create, patch, delete" "get") }}
{{- include "reconciler.grant" (list . "loop" "loop-leases" .Release.Namespace $own) }}
{{- with .Values.activator.namespace }}
{{- if $.Values.activator.enabled }}
{{- fail "`activator.namespace` names another release's activators, so set `activator.enabled` to false" }}
{{- end }}
{{- $theirs := include "reconciler.leaseRules" (list "get, list, watch" "get") }}
{{- include "reconciler.grant" (list $ "loop" "activators-leases" . $theirs) }}
{{- end }}
