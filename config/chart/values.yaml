image:
  # Required. Build it from the project's Dockerfile. A released chart names the released image.
  repository: ""
  # The chart's appVersion, if empty. Quote one that looks like a number.
  tag: ""
  # Such as sha256:…, to pin the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

source:
  # onDemand  kcp, read as each caller. Needs `upstream`.
  # mirror    kcp, watched. Needs `kubeconfig`, and with several shards `upstream`.
  # export    One export of kcp. Needs `kubeconfig`, and `endpointSlice` or `apiExport`.
  # clusters  Plain clusters: those of `kubeconfig`, or with none the one that specgate runs in.
  mode: onDemand
  # kcp's front-proxy, or its only shard.
  upstream: ""
  # The CAs that vouch for it, if not the kubeconfig's or the system's. Only this key of the Secret is mounted.
  upstreamCA: {secretName: "", key: ca.crt}
  kubeconfig: {secretName: "", key: kubeconfig}
  # Without any, `clusters` takes all contexts, and the other modes the current one.
  # In `clusters` each is the workspace root:<context>, but a list of only one is `root`.
  contexts: []
  endpointSlice: ""
  apiExport: ""
  # With `publicURL`, in `onDemand` and `export`: each Shard's name and virtualWorkspaceURL.
  # Such as {root: "https://root.kcp.svc:6443"}.
  shards: {}

# The name under which clients reach specgate, for the HTTPRoute, the Ingress and the Certificate.
host: ""
# Such as https://<host>. It gives each of kcp's shards an address there, so that providers' controllers need no other host.
publicURL: ""

tls:
  # Clients send credentials only over HTTPS. Turn this off only if something in front ends TLS, and the network behind it is safe.
  # The Ingress then still shows the certificate below.
  enabled: true
  # A Secret of the type kubernetes.io/tls. With an issuer, cert-manager writes it, and its name may be left empty.
  secretName: ""
  # Such as {name: letsencrypt, kind: ClusterIssuer}.
  issuerRef: {}
  # The Certificate's names besides `host`.
  dnsNames: []

service:
  type: ClusterIP
  annotations: {}

httpRoute:
  enabled: false
  # Such as [{name: public, namespace: gateways}].
  parentRefs: []
  # A ConfigMap whose ca.crt vouches for specgate's certificate. Without one, the Gateway's system CAs must.
  caConfigMapName: ""

ingress:
  enabled: false
  className: nginx
  # The certificate that the ingress shows, if not specgate's own.
  secretName: ""
  # Over those that let watches through ingress-nginx. Another controller needs its own.
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach the admin port, which has no authentication and names every workspace. Nobody, if empty. Such as:
  # [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  adminFrom: []

podMonitor:
  enabled: false
  labels: {}
  interval: 30s

# A PrometheusRule, for the series that the PodMonitor gathers.
alerts:
  enabled: false
  labels: {}
  # The share of requests that may fail.
  errorRatio: 0.05
  # What the slowest hundredth of requests for discovery and OpenAPI may take.
  documentSeconds: 1

# Any key of the configuration file, over those that the chart sets. Such as {cache-size: 512MiB}.
# For IPv6, give `listen: "[::]:8443"` and `admin-listen: "[::]:9090"`. `services-kubeconfig: in-cluster` gets its rights.
config: {}
# More Secrets to mount, each at /etc/specgate/secrets/<name>, for `config` to name files in.
# Such as [{name: tokens}, {name: some-ca, keys: [tls.crt]}]. Without `keys`, the whole Secret is mounted.
secrets: []

replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
# More than shutdown-delay and shutdown-timeout together.
terminationGracePeriodSeconds: 40
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
