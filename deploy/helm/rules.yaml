# All that Phalanx's services may do. The chart and the sandbox both read this file.

# In the whole cluster.
cluster:
  - apiGroups: [""]
    resources: [nodes, pods, events, namespaces, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses, podgroups]
    verbs: [get, list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [get, list, watch]
  # The owners whose pods can be a gang.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, mpijobs]
    verbs: [get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.incubator.k8s.io, scheduling.sigs.dev, scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.sigs.k8s.io]
    resources: [podgroups, elasticquotas]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.incubator.k8s.io, scheduling.sigs.dev, scheduling.volcano.sh]
    resources: [queues/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [patch]
  # From Kubernetes 1.36, allocating or reserving a claim takes this too, and it is checked in no namespace.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [update, patch]
  # An Event about a node or another object without a namespace goes to `default`.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]

# Only in the namespaces that jobs may use.
jobNamespaces:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status, persistentvolumeclaims]
    verbs: [patch]
  # For `logs.archive`.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, get, delete]
  # For the key and the list of hosts of a job with `framework: mpi`. It never reads one.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [scheduling.incubator.k8s.io, scheduling.sigs.dev, scheduling.volcano.sh]
    resources: [podgroups, podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.sigs.k8s.io]
    resources: [podgroups, podgroups/status, elasticquotas, elasticquotas/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]

# The API, and a dashboard with a login, have an account of their own.
apiCluster:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # To lift a quarantine.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
apiJobNamespaces:
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get]
  # For `exec`, `port-forward` and `shell`. A WebSocket takes `get`, and newer API servers ask for both.
  - apiGroups: [""]
    resources: [pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]

# ClusterRoles for you to bind to people. No API server serves these resources: the API asks about them.
people:
  viewer:
    - {apiGroups: [phalanx], resources: [jobs], verbs: [get, list]}
  user:
    - {apiGroups: [phalanx], resources: [jobs], verbs: [get, list, create]}
  lead:
    - {apiGroups: [phalanx], resources: [jobs], verbs: [get, list, create, update, delete]}
  admin:
    - {apiGroups: [phalanx], resources: [jobs], verbs: [get, list, create, update, delete]}
    - {apiGroups: [phalanx], resources: [administration], verbs: [update]}
