# A CRD with transition rules. The tests store its objects under a schema with no constraints, so they are invalid here.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ledgers.updates.example.com}
spec:
  group: updates.example.com
  scope: Namespaced
  names: {kind: Ledger, plural: ledgers}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-validations:
            - rule: "!has(oldSelf.spec) || has(self.spec)"
          properties:
            status: {type: object, properties: {phase: {type: string}}}
            spec:
              type: object
              required: [owner]
              x-kubernetes-validations:
                - rule: has(self.region) == has(oldSelf.region)
              properties:
                owner: {type: string, maxLength: 5}
                region: {type: string, maxLength: 400, x-kubernetes-validations: [{rule: self == oldSelf}]}
                tier: {type: string, default: low, enum: [low, high], x-kubernetes-validations: [{rule: oldSelf != 'high' || self == 'high'}]}
                size:
                  type: integer
                  maximum: 100
                  x-kubernetes-validations:
                    - {rule: self >= oldSelf, messageExpression: "'was %d'.format([oldSelf])"}
                    - rule: self % 2 == 0
                code:
                  type: string
                  maxLength: 400
                  x-kubernetes-validations: [{rule: "self.size() < 4 || (oldSelf.hasValue() && oldSelf.value().size() >= 4)", optionalOldSelf: true}]
                range:
                  type: object
                  required: [step]
                  oneOf: [{required: [from]}, {required: [to]}]
                  properties: {from: {type: integer, minimum: 1}, to: {type: integer}, step: {type: integer}}
                loose:
                  type: object
                  maxProperties: 1
                  x-kubernetes-preserve-unknown-fields: true
                limits:
                  type: object
                  maxProperties: 5
                  additionalProperties: {type: integer, maximum: 9, x-kubernetes-validations: [{rule: self <= oldSelf}]}
                tags: {type: array, maxItems: 5, x-kubernetes-list-type: set, items: {type: string, pattern: "^[a-z]+$"}}
                steps: {type: array, maxItems: 5, items: {type: integer, x-kubernetes-validations: [{rule: self < 10}]}}
                accounts:
                  type: array
                  maxItems: 5
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-validations: [{rule: "!has(self.credit) || self.credit < 50"}]
                    properties:
                      name: {type: string, maxLength: 3}
                      credit: {type: integer}
                      currency: {type: string, maxLength: 400, x-kubernetes-validations: [{rule: self == oldSelf}]}
---
apiVersion: updates.example.com/v1
kind: Ledger
metadata: {name: valid}
spec:
  owner: a
  region: north
  tier: high
  size: 4
  code: abc
  range: {from: 1, step: 1}
  limits: {a: 1, b: 2}
  tags: [a, b]
  steps: [1, 2]
  accounts: [{name: a, credit: 1, currency: eur}, {name: b, currency: chf}]
---
apiVersion: updates.example.com/v1
kind: Ledger
metadata: {name: invalid}
spec:
  owner: much too long
  size: 101
  code: abcdef
  range: {from: 0, to: 5}
  limits: {a: 10, b: 2}
  tags: [A, b]
  steps: [11, 2]
  accounts: [{name: long, credit: 60, currency: eur}, {name: b, credit: 70}]
---
apiVersion: updates.example.com/v1
kind: Ledger
metadata: {name: repeats}
spec: {owner: a, tags: [a, a], accounts: [{name: a, currency: eur}, {name: b, credit: 1}]}
---
apiVersion: updates.example.com/v1
kind: Ledger
metadata: {name: loose}
spec: {owner: a, loose: {a: 1, b: 2}}
