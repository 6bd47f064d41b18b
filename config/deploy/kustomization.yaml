# specgate in front of the cluster that it runs in. docs/deployment.md says what to change. For kcp, use the chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: specgate
resources: [namespace.yaml, rbac.yaml, deployment.yaml, network.yaml]
labels:
  - pairs: {app.kubernetes.io/name: specgate}
    includeSelectors: true
configMapGenerator:
  - name: specgate
    files: [specgate.yaml]
images:
  - name: specgate
    newName: registry.example.com/specgate
    newTag: 0.1.0
