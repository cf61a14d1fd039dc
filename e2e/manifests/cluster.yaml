# What every control plane starts with. The volume stand-in serves these classes.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: stand-in.example.com/volumes
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fixed}
provisioner: stand-in.example.com/volumes
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: late}
provisioner: stand-in.example.com/volumes
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
---
# Stands in for the part of CloudNativePG's webhook that refuses smaller storage.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cloudnative-pg-stand-in}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [postgresql.cnpg.io], apiVersions: [v1], operations: [UPDATE], resources: [clusters]}
  validations:
    - expression: >-
        !quantity(object.spec.?storage.?size.orValue('0')).isLessThan(quantity(oldObject.spec.?storage.?size.orValue('0')))
      message: "spec.storage: can't shrink existing storage"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cloudnative-pg-stand-in}
spec:
  policyName: cloudnative-pg-stand-in
  validationActions: [Deny]
