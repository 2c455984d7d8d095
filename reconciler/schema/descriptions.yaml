# By the name of a model in spec/, and then of its field.
OurDocument:
  apiVersion: Always reconciler.dev/v1beta1.
  kind: What this document is.
  metadata: Its name, and where it belongs.
Metadata:
  name: Lower-case letters, digits and dashes.
  namespace: "It is created if missing. A policy has none. Default: default."
  labels: A service's go on its Deployments, Services and routes.
  annotations: Notes for people and tools.
ServiceDocument: {spec: "What runs, how it is reached, and how it rolls out."}
PolicyDocument: {spec: "How a new revision takes over: its pace, stages and gates."}
ApprovalDocument: {spec: Opens a stage's gate. `reconciler approve` writes it.}
OrderDocument: {spec: Obeyed once. `reconciler pause` and its like write it.}
PinDocument: {spec: Holds a service at an earlier commit. `reconciler rollback` writes it.}
RestartDocument: {spec: Asks for new pods of the same code. `reconciler restart` writes it.}
DefaultsDocument: {spec: What every service of the repository starts from.}
HelmChartDocument: {spec: One release of a chart.}

Role:
  template: The role's pod template. A change to any role's makes a new revision of all.
  replicas: "How many pods the role has. May be 0. Default: 1."
  ports: "The ports on which the revision's other roles call it. Default: those of its containers."
  serves: "Whether the service's Services and routes lead to it. Default: if it declares their port."
ServiceBody:
  template: The pod template. A change to it, or to the configuration that it names, rolls out.
  workloadRef: In place of template, a workload of the repository, such as a Deployment or a StatefulSet.
  roles: In place of template, parts that roll out as one revision and keep their ratio, by name.
  replicas: "How many pods. May be 0. Default: 1."
  autoscaling: In place of replicas, a size that follows the load.
  policy: "A RolloutPolicy of the repository, or progressive (the default), no-surge or blue-green."
  overrides: Fields that replace the policy's, for this service alone.
  args: Arguments that win in every analysis of the policy.
  ports: The ports of its Kubernetes Services. A worker has none.
  routes: How requests reach it. With none, traffic follows the pod counts.
  service: Fields of the Kubernetes Service that has this service's name.
  previewService: The name of one more Service, which selects the new revision.
  inferencePool: An InferencePool in the repository. Routes lead to each revision's own copy of it and of its picker.
  otherServices: Names of v1 Services in the repository, which then select only revisions with traffic.
  after: What must be Healthy before a rollout starts.
  hooks: Commands that run once, before and after a rollout.
  minReadySeconds: "How long a new pod must stay ready before it counts. Default: 0."
  requestsInFlight: Where a pod reports its requests, if that is not found by itself.
  proxy: true adds a sidecar that counts requests, and drains the pod and its kept connections.
  warmUp: Requests that each new pod must answer before it gets traffic.
  restartOn: Secrets and ConfigMaps whose change in the cluster restarts the service.
  adopt: true takes over the running Deployment, Service and route of this name.
ProxySettings:
  image: "An image with haproxy 2.6 or later, sh and socat. Default: a pinned official one."
  resources: "The sidecar's requests and limits. Default: 50m of CPU and 32Mi of memory."
  ports: "Names or numbers of the ports to front. Default: those known to be plain HTTP or gRPC."
WarmUpSettings:
  requests: They are sent in this order, one at a time.
  image: "An image with haproxy, socat, sh and its usual commands. Default: that of `proxy`."
  resources: "The sidecar's requests and limits. Default: 50m of CPU and 32Mi of memory."
WarmUpRequest:
  method: "GET, HEAD, POST, PUT or PATCH. Default: GET."
  port: "A container's port, by name or number. Default: the target of the service's first TCP port."
  path: "With any query. Default: /."
  headers: Values by name.
  secretHeaders: Headers whose values are in Secrets.
  body: Text. JSON is sent as application/json, unless `headers` gives a Content-Type.
  count: "How many answers of 2xx it needs. Default: 1."
  timeout: "How long all of them may take before progressDeadline counts. Default: 2m."
SecretHeader:
  name: The header's name.
  prefix: Text before the value, such as "Bearer ".
  secretKeyRef: Where the value is.
Adopt: {from: "The running workload to take over, if it has another name or kind."}
Workload: {kind: The kind of the running workload., name: Its name in this namespace.}
WorkloadRef:
  apiVersion: "It follows from the kind."
  kind: "The kind of the workload. Default: Deployment."
  name: Its name, in this namespace of the repository.
Watched: {kind: Secret or ConfigMap., name: Its name in this namespace.}
Port:
  name: Required if there are several ports.
  port: The port that callers use.
  targetPort: "The number or name of the container's port. Default: port."
  protocol: "Default: TCP."
  appProtocol: What it speaks, such as kubernetes.io/h2c.
  nodePort: For a Service of type NodePort or LoadBalancer.
Route:
  router: "gateway-api (the default), istio, traefik, ingress-nginx, alb, or one under templates/routers/."
  kind: "Default: HTTPRoute."
  gateway: The Gateway that the route attaches to.
  hosts: "The host names that it answers for. Default: any."
  port: "The number or name of one of ports. Default: the first."
  ref: A route of your own. Each backend that names this service is split.
  options: For the router. istio takes trafficPolicy, and traefik takes sticky. ingress-nginx and alb take ingressClassName, path, pathType, tls and annotations.
RouteRef: {kind: The kind of your route., name: Its name in this namespace.}
Gateway:
  name: The Gateway's name.
  namespace: "Default: the service's."
  sectionName: One of its listeners.
Exposure:
  annotations: For the Kubernetes Service, such as a load balancer's settings.
  type: "Default: ClusterIP."
  clusterIP: None makes the Service headless.
  externalTrafficPolicy: Local keeps the caller's address, and uses only the node's own pods.
  internalTrafficPolicy: Local uses only pods on the caller's node.
  trafficDistribution: Which pods are preferred.
  sessionAffinity: ClientIP keeps a caller on one pod.
  sessionAffinityConfig: How long a caller is kept on its pod.
  ipFamilyPolicy: One address family, or both.
  publishNotReadyAddresses: true sends callers to unready pods too.
  loadBalancerClass: Which implementation makes the load balancer.
  loadBalancerIP: The address to ask for.
  loadBalancerSourceRanges: The networks that may call.
  allocateLoadBalancerNodePorts: false leaves node ports out.
AffinityConfig: {clientIP: For sessionAffinity ClientIP.}
ClientIp: {timeoutSeconds: How long an idle caller is remembered.}
Hooks:
  pre: Run in order before the first new pod.
  post: Run in order once the old pods are gone.
Hook:
  name: Unique among the service's hooks.
  command: Replaces the container's command.
  args: Replace the container's arguments.
  container: "The container to run. Default: the first."
  image: Replaces the container's image.
  env: Added to the container's variables.
  resources: Replace the container's resources. {} keeps the hook off the GPUs.
  serviceAccountName: Replaces the pod's service account.
  timeout: "After this time the hook is stopped, and has failed. Default: 1h."
After:
  service: A service that must be Healthy at the revision that Git names.
  namespace: "That service's namespace. Default: this service's."
  cluster: A cluster where this service must have been Healthy with the change.
  for: How long it must have been Healthy.

Policy:
  strategy: >-
    availability (the default) starts new pods first, resourceUtil stops old ones first, and
    recreate stops them all. inPlace is for StatefulSets and DaemonSets, and is their default.
  surge: "How many spare pods a rollout may use, and so the size of a step. Default: 10%."
  rollbackSurge: "The surge of a rollback. Default: surge."
  drain: "How long routers and callers take to notice a change of endpoints. Default: 5s."
  drainTimeout: "How long a leaving pod's requests in flight are waited for. Default: 15m."
  routerDelay: >-
    How long a router takes to follow a change that it has accepted. Default: 0s for well-known
    gateways that run in the cluster, and 30s for other gateways and for load balancers.
  progressDeadline: "A step that takes longer, beyond the time that pods' probes give them to start, fails the rollout. Default: 10m."
  onFailure: "Whether to propose a revert on a branch (the default), commit it, or leave Git alone."
  rollback: "manual holds a failed rollout for a person. Default: automatic."
  approveAfterRollback: true makes the first release after a rollback wait for an approval.
  onNewRevision: "queue lets the running rollout finish first. Default: supersede."
  maxConcurrent: How many of the policy's services roll out at once.
  stages: "Traffic levels with their gates. A last one of 100% is implied. Default: one per step."
  baselineMode: "NEW puts a baseline's containers into the new revision's pod. Default: OLD."
  analysis: Analyses that run in the background of the whole rollout.
  onInconclusive: "What an inconclusive analysis does. Default: hold, for a person."
  freeze: Windows in which a rollout stays at its stage.
  after: Clusters that must pass each change first.
Stage:
  nodes: For a DaemonSet, the labels of the nodes that get the new revision in this stage.
  traffic: "The new revision's percent, which never falls. Default: the share of its pods."
  replicas: "Its pods, as a count or a percentage. Default: those that traffic needs."
  baseline: true runs fresh pods of the stable revision, with as much traffic, to compare with.
  header: Requests with this header go to the new revision.
  cookie: Requests with this cookie go to the new revision.
  mirror: The percent of requests that are copied to the new revision.
  pause: How long to stay, such as 5m.
  analysis: Analyses that must pass.
  judge: A comparison of the new revision with the stable one, which must pass.
  experiment: An experiment that must succeed.
  approval: true waits for `reconciler approve`, after the other gates.
HeaderMatch:
  name: The header's name.
  value: Its exact value.
  regex: "Instead of `value`: a regular expression for the whole value, in RE2's syntax."
CookieMatch:
  name: The cookie's name.
  value: Its exact value.
  regex: "Instead of `value`: a regular expression for the whole value, in RE2's syntax."
Freeze:
  days: Weekdays, such as Sat.
  dates: Dates such as 2027-05-17, or ranges such as 2026-12-24..2027-01-02.
  hours: Such as 18:00-08:00.
  timeZone: "Such as Europe/Oslo. Default: UTC."
  reason: Shown in the status.

WithArguments: {args: "Values for {{args.NAME}}."}
AnalysisRef:
  templateName: An AnalysisTemplate of the service's namespace, or else a ClusterAnalysisTemplate.
  clusterScope: true skips the namespace.
Argument:
  name: The argument's name.
  value: Its text, which may use built-in arguments.
  valueFrom: In place of value, where to read it.
ValueFrom:
  secretKeyRef: A key of a Secret in the service's namespace.
  podTemplateHashValue: The hash of the Latest or the Stable revision.
  fieldRef: The service's name or namespace.
SecretKeyRef: {name: The Secret's name., key: One of its keys.}
FieldRef: {fieldPath: metadata.name or metadata.namespace.}
Judge:
  preset: Whose metrics to read.
  prometheus: Where the metrics are.
  requests: A selector of the counter of all requests.
  errors: A selector of the counter of failed requests. false turns the preset's off.
  latency: A selector of a histogram's buckets, or of a native histogram. false turns the preset's off.
  gauges: Other values to compare, such as memory.
  warmUp: "What is left out at the start. Default: 30s."
  interval: "The time between measurements. Default: 15s."
  minDuration: "The least time before a canary can pass. Default: 2m."
  maxDuration: "Undecided by then is Inconclusive. Default: 30m after the earliest pass."
Strictness:
  tolerance: How much worse is too much.
  falseAlarms: "The largest share of acceptable canaries that may fail. Default: 5%."
  burst: "Assume that at least this many requests go wrong at a time. Default: 1."
Tolerances: {errors: For the share of failed requests., latency: For the share of slow requests.}
Tolerance: {acceptable: A canary below this should pass., unacceptable: One above this should fail.}
Line: {ratio: Times the baseline's rate., margin: "Added to that, such as 0.1%."}
Gauge:
  name: Shown in the evidence.
  query: PromQL with {{side.revision}} or {{side.name}}.
  direction: "Which change is bad. Default: increase."
  allowedIncrease: "Times the baseline's value. Default: 1.1."
  allowedDecrease: "Times the baseline's value. Default: 0.9."
PrometheusServer:
  address: "Its URL. Default: $ARGO_ROLLOUTS_PROMETHEUS_ADDRESS."
  timeout: In seconds.
  headers: Sent with each query.
  authentication: A login.
  insecure: true accepts any certificate.
Header: {key: The header's name., value: "Its value, which may hold {{args.NAME}}."}
Authentication:
  basicAuth: A name and a password.
  oauth2: The client credentials grant.
  sigv4: Signs with the controller's AWS identity, for Amazon's managed Prometheus.
SigV4:
  region: "Default: the one in the address, or $AWS_REGION."
  profile: A profile of the controller's AWS configuration.
  roleArn: A role to assume first.
BasicAuth: {username: The user's name., password: "Take it from a Secret, as {{args.NAME}}."}
OAuth2:
  tokenUrl: Where tokens are issued.
  clientId: The client's id.
  clientSecret: Take it from a Secret, as {{args.NAME}}.
  scopes: The scopes to ask for.

ExperimentStep:
  templates: The pods to run, outside the budget.
  duration: How long they run once all are available.
  analyses: What judges them.
  progressDeadlineSeconds: "How long they may take to start. Default: 600."
  scaleDownDelaySeconds: "How long they stay after the end. Default: 0."
  dryRun: Metrics that are measured, and decide nothing.
  measurementRetention: Checked, and otherwise ignored.
  analysisRunMetadata: Labels and annotations, as in Argo Rollouts.
StepTemplate:
  name: Unique in the experiment.
  specRef: Whose pod template it runs.
  replicas: "Default: 1, or what weight needs."
  weight: Its percent of the traffic, taken from the stable revision's.
  metadata: Labels and annotations for its pods.
  service: Gives it a Service.
  selector: Never needed, as its pods are selected by their revision.
ExperimentAnalysis:
  name: Unique in the experiment.
  requiredForCompletion: true makes the experiment last until this analysis ends.
TemplateService: {name: The Service's name.}
ExtraMetadata: {labels: Labels to add., annotations: Annotations to add.}
Selector: {matchLabels: Labels that a pod has., matchExpressions: Conditions on its labels.}
Requirement: {key: A label's name., operator: How it is tested., values: For In and NotIn.}
MetricRule: {metricName: A regular expression for metrics' names.}
Retention: {limit: How many measurements Argo Rollouts would keep.}

Autoscaling:
  class: "hpa leaves the size to your HPA or KEDA. Default: reconciler."
  min: "The least size. Default: 0."
  max: The largest size.
  initial: "A new service's size. Default: 1."
  activation: "The least size while there is any load. Default: 1."
  source: "Where the load is read: activator (the default), pods, or a mapping."
  metric: "Requests in flight, or requests a second. Default: concurrency."
  target: "The load that fills a pod. Default: 100, or 200 for rps."
  utilization: "How much of target to aim at. Default: 70%."
  window: "The time over which load is averaged. Default: 60s."
  panicWindow: "The share of window that shows a spike. Default: 10%."
  panicThreshold: "The share of the ready pods that a spike must ask for. Default: 200%."
  average: "With weighted, the newest seconds count most. Default: linear."
  upRate: "The most that one decision multiplies the pods by. Default: 1000."
  downRate: "The most that one decision divides the pods by. Default: 2."
  downDelay: "The size is the largest that was wanted within this time. Default: 0s."
  zeroGrace: "How long activators must have had the traffic before the last pod goes. Default: 30s."
  zeroRetention: "How long the last pod stays once zero is wanted. Default: 0s."
  burstCapacity: The activator stays in the path while pods have less room. -1 keeps it there.
  containerConcurrency: "The most requests that a pod gets at once. Default: no limit."
  timeout: "How long the activator waits for an answer to begin. Default: 5m."
  queue: "How many requests may wait at the activator. Default: 10000."
LoadSource: {pods: Read from each pod's metrics page., prometheus: Read by a query.}
PodMetrics:
  port: "A container's port. Default: the first port's targetPort."
  path: "Default: /metrics."
  metric: The name of the metric to sum.
LoadQuery: {query: PromQL for the load of the whole service.}
Defaults:
  autoscaling: Default settings for every autoscaled service.
  gateway: The Gateway of Knative Services' routes.
  domain: Knative Services get hosts under it.

Control: {cluster: "The cluster's name in Git. Default: default."}
Approval:
  revision: The revision that is approved.
  stage: The number of its stage.
  commit: The commit that brought the revision.
  inconclusive: true accepts an inconclusive analysis too.
Order:
  action: What to do.
  revision: Required to abort or retry.
  at: When it was given, which tells it from the same order given again.
  by: Who gave it.
  reason: Why it was given.
  urgent: true takes all traffic from the aborted revision at once.
Pin: {commit: The commit whose version of the service runs.}
Restart: {restarts: One for each revision that was restarted.}
Restarted: {revision: The revision as it is without any restart., at: When it was asked for.}
HelmChart:
  path: The chart's folder, from this file, or with a leading / from the top of the repository.
  repository: In place of path, a chart repository (https://) or a registry's folder (oci://).
  chart: The chart's name in that repository.
  version: One version of it, such as 1.2.3. A range is refused.
  digest: What that version must be, as plan shows it. Nothing else is then run under its name.
  valuesFiles: Files of values, found as path is. Later ones win.
  values: These win over all files.
  skipHooks: true leaves out the chart's hooks.
  kubeVersion: For .Capabilities.KubeVersion.
  apiVersions: Added to .Capabilities.APIVersions.
