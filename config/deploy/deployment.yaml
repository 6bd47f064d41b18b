apiVersion: apps/v1
kind: Deployment
metadata:
  name: specgate
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    spec:
      serviceAccountName: specgate
      enableServiceLinks: false
      # More than shutdown-delay and shutdown-timeout together.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: specgate}
      containers:
        - name: specgate
          image: specgate
          args: [serve, --config, /etc/specgate/specgate.yaml]
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /livez, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/specgate, readOnly: true}
            - {name: tls, mountPath: /var/run/specgate/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: specgate}
        - name: tls
          secret: {secretName: specgate-tls}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: specgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: specgate}
