# A provider's API: the schema, the export that offers it, and the slice that says where requests go.
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: v1.databases.storage.example.com
spec:
  group: storage.example.com
  scope: Namespaced
  names: {kind: Database, listKind: DatabaseList, plural: databases, singular: database, shortNames: [db]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        type: object
        description: A managed SQL database.
        required: [spec]
        properties:
          spec:
            type: object
            description: The database that is wanted.
            required: [engine]
            properties:
              engine:
                type: string
                description: The server software.
                enum: [postgres, mysql]
              size:
                description: The disk space, such as 20Gi.
                x-kubernetes-int-or-string: true
              replicas:
                type: integer
                format: int32
                description: How many servers hold a copy.
                minimum: 1
                default: 1
              backup:
                type: object
                description: When backups are made, and how long they are kept.
                properties:
                  schedule: {type: string, description: A cron expression.}
                  keepDays: {type: integer, description: Older backups are deleted., minimum: 1}
          status:
            type: object
            description: The database as it is.
            properties:
              host: {type: string, description: Where clients connect.}
              ready: {type: boolean, description: Whether it takes connections.}
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata:
  name: databases
spec:
  resources:
    - {name: databases, group: storage.example.com, schema: v1.databases.storage.example.com}
---
# The demo adds its own endpoints. With --manifests, a request for a Database gets a 503 that names this slice,
# until you list a backend here: `endpoints: [{url: "http://127.0.0.1:9000"}]`.
apiVersion: apis.kcp.io/v1alpha1
kind: APIExportEndpointSlice
metadata:
  name: databases
spec:
  export: {name: databases}
status:
  endpoints: []
