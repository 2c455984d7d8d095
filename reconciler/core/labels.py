"""The labels and annotations that we store on objects. A released name never changes."""

GROUP = "reconciler.dev"
API_VERSION = f"{GROUP}/v1beta1"

# Labels
OWNER = f"{GROUP}/owner"
SERVICE = f"{GROUP}/service"
REVISION = f"{GROUP}/revision"
ROLE = f"{GROUP}/role"
SERVES = f"{GROUP}/serves"  # on the pods of the roles that the service's own Services lead to
POOLED = f"{GROUP}/pooled"  # and on those of the roles that its InferencePool holds
COMPARISON = f"{GROUP}/pair"  # a canary's revision, on its pods and on those of its baseline
SERVING = f"{GROUP}/serving"  # on a pod: "false" while it drains, "waiting" for its group
ANALYSIS = f"{GROUP}/analysis"
HOOK = f"{GROUP}/hook"
EXPERIMENT = f"{GROUP}/experiment"
PICKER = f"{GROUP}/picker"  # on a copy of an endpoint picker and on its pods: the copy's name

# Annotations that we write
APPLIED = f"{GROUP}/applied"
CANDIDATE = f"{GROUP}/candidate"
VERDICT = f"{GROUP}/verdict"
RUN = f"{GROUP}/run"
HEADER_MIRROR = f"{GROUP}/detours"
JOB = f"{GROUP}/job"  # the hash of a plain Job's spec, on it and on its receipt
MADE_SUSPENDED = f"{GROUP}/made-suspended"  # on a plain Job, for as long as Git says `suspend`
COPY_OF = f"{GROUP}/copy-of"  # on a revision's copy of a policy: the name of the original
POLICIES = f"{GROUP}/policies"  # on a revision's Service: the kinds of those copies
SOURCE = f"{GROUP}/source"  # on a controller's Lease: its owner, and what it reads
TURNS = f"{GROUP}/turns"  # on a Lease of all shards: the services that count for maxConcurrent
RESTARTS = f"{GROUP}/restarts"
ADOPTED = f"{GROUP}/adopted"
SHARE = f"{GROUP}/share"  # on a role's workload: how many of the service's replicas it is sized for
ADOPTED_AS = f"{GROUP}/adopted-as"  # on a workload that runs in place: the revision that it had
SHRINKING_TO = f"{GROUP}/shrinking-to"  # on a workload, while its surplus pods drain
WITHDRAWN = f"{GROUP}/withdrawn"  # on those pods. Like the next two, it holds a Unix time.
DRAINED = f"{GROUP}/drained"
RESTORED = f"{GROUP}/restored"  # on a pod that was withdrawn, and is needed after all
RETRIED = f"{GROUP}/retried"  # on a workload whose pods a quota refuses: a Unix time

# Annotations that users write
KUBECTL_RESTART = "kubectl.kubernetes.io/restartedAt"
VERSIONED = f"{GROUP}/versioned"
PRUNE = f"{GROUP}/prune"
ORDER = f"{GROUP}/order"
POLICY = f"{GROUP}/policy"
PROGRESS_DEADLINE = f"{GROUP}/progress-deadline"  # on a plain object
STABLE_RULES = f"{GROUP}/stable-rules"  # on a route of their own
PROMETHEUS = f"{GROUP}/prometheus"

# A finalizer that we write
RECEIPT = f"{GROUP}/receipt"  # keeps a plain Job until its receipt is written

# A label of Kueue's, which alone may suspend and resume a Job that has it
QUEUE = "kueue.x-k8s.io/queue-name"
