# Required: the image that you built from deploy/Containerfile, and the Git remote.
image: ""
repo: ""
imagePullSecrets: []

# As the options of `reconciler run`. Empty ones are left to its defaults.
branch: ""
path: ""
cluster: default
owner: ""
interval: 5s
statusRepo: ""
gitAuthor: "" # NAME <EMAIL>, for a host that checks who commits
commitStatus: "" # github, gitlab or gitea
extraArgs: []
extraEnv: [] # such as https_proxy
serviceAccountAnnotations: {} # of the controller, such as eks.amazonaws.com/role-arn
controllerLabels: {} # of its pods, such as azure.workload.identity/use

# A Secret of yours in the release's namespace, and which of these keys it has:
# git-token, ssh-key, known-hosts, ca, allowed-signers, webhook-secret, slack-url, notify-url,
# commit-status-token, registry-config, helm-repositories
secret:
  name: ""
  keys: []

# Keys for Secrets that SOPS has encrypted. A Secret of yours is mounted at /etc/sops.
sops:
  secretName: ""
  ageKey: age.agekey # the one of its keys that holds age identities

# The namespaces to keep to, which must exist. With any, there are Roles and no ClusterRole.
namespaces: []
# RBAC rules for other kinds in the repository. Each needs get, list, watch, create, patch, delete.
extraRules: []

shards: 1
replicas: 2 # of each shard: a leader and a standby
resources:
  requests: {cpu: 100m, memory: 256Mi}
cacheSize: 2Gi
logFormat: json

# For the pods of the controller and of the activator
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""

activator:
  enabled: true # only services that scale on requests need it
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  terminationGracePeriodSeconds: 340 # the longest `timeout` of a service, and 40 more
  # NetworkPolicy peers that may reach the control port, besides this release's loop
  controlFrom: []
  # Those that may send requests through the activators, such as your gateway. Empty is everyone.
  trafficFrom: []
  # With `enabled: false`: the namespace of the release whose activators this controller should use
  namespace: ""
