kubeconfig: in-cluster
listen: 0.0.0.0:8443
admin-listen: 0.0.0.0:9090
tls-cert: /var/run/specgate/tls/tls.crt
tls-key: /var/run/specgate/tls/tls.key
log-format: json
# Long enough for the ingress controller to see the pod leave its EndpointSlice.
shutdown-delay: 10s
