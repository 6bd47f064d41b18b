apiVersion: v2
name: specgate
description: OpenAPI, discovery and a proxy for every workspace of kcp or Kubernetes
version: 0.1.0
appVersion: 0.1.0
