# The admin port has no authentication, so it is in neither the Service nor the Ingress.
apiVersion: v1
kind: Service
metadata:
  name: specgate
spec:
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: https}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: specgate
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    # A watch is one response that lasts for hours, and each of its events must pass at once.
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "86400"
    nginx.ingress.kubernetes.io/proxy-body-size: 16m
spec:
  ingressClassName: nginx
  tls:
    - {hosts: [api.example.com], secretName: specgate-tls}
  rules:
    - host: api.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: specgate, port: {name: https}}
