# For `specgate serve --config config/specgate.yaml`. As it is, this serves the demo.
#
# Each key is a flag of `serve`. A flag beats its SPECGATE_* variable, which beats this file.
# Relative paths start at this file's folder. Values in the last three sections are the defaults.

## Only report what is wrong with this file, and with those that it names.
# dry-run: true

## Source: a folder of manifests, a kubeconfig, or an upstream alone, which is read on demand.
# manifests: demo
# builtins: kubernetes
# kubernetes-version: "1.34"
# upstream: https://kcp.example.com:6443
# upstream-ca: kcp-ca.crt
# kubeconfig: admin.kubeconfig
# context: shard-base
# Or serve several plain clusters, each as root:<context>: give a list of contexts, or take them all.
# all-contexts: true

## For a mirror: `endpoint-slice` sends bound resources to their export's endpoint.
# route: upstream

## With a provider's kubeconfig, one of these serves just that export.
# apiexportendpointslice-ref: widgets
# apiexport-ref: widgets

## With `public-url`, on demand and for one export: each shard's name and virtualWorkspaceURL.
# shard: [root=https://root.kcp.svc:6443, eu=https://eu.kcp.svc:6443]

## The cluster whose EndpointSlices resolve `.svc` hosts.
# services-kubeconfig: in-cluster

## Serving. Clients send credentials only over HTTPS.
# listen: 0.0.0.0:8443
# tls-cert: tls.crt
# tls-key: tls.key
# tls-self-signed: try.kubeconfig
# path-prefix: /k8s
# public-url: https://api.example.com/k8s
# trusted-proxy: [10.0.0.0/8]
# cors-allowed-origins: ['^https://portal\.example\.com$']

## Who may read a workspace: delegate, token-file or none.
# auth: delegate
# token-file: tokens.csv

## Users whom specgate verifies itself, and the certificate over which it names them upstream.
# client-ca: users-ca.crt
# requestheader-client-ca: front-proxy-ca.crt
# requestheader-allowed-names: [kcp-front-proxy]
# proxy-client-cert: proxy.crt
# proxy-client-key: proxy.key

## Metrics and the status API, with no authentication. Off unless given.
# admin-listen: 127.0.0.1:9090

## Limits
# cache-size: 128MiB
# max-body-size: 16MiB
# By default this follows the process's memory limit.
# buffer-size: 512MiB
# These three are not set by default.
# max-connections: 20000
# max-watches-per-workspace: 10000
# max-requests-per-workspace: 512
# stall-timeout: 60s
# header-timeout: 10s
# upstream-timeout: 65s

## Logs
# log-format: text
# log-level: info
# access-log: false

## Stopping
# shutdown-delay: 1s
# shutdown-timeout: 20s
