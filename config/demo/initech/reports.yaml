# A workspace can have CRDs of its own beside what it binds.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reports.initech.example.com
spec:
  group: initech.example.com
  scope: Cluster
  names: {kind: Report, plural: reports}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: A weekly report.
          properties:
            spec:
              type: object
              description: What the report holds.
              properties:
                title: {type: string, description: Printed on the first page.}
                coverSheet: {type: boolean, description: Whether it has a cover sheet., default: true}
