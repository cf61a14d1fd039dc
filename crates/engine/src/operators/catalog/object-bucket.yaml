# Read: pkg/apis and pkg/provisioner.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: object-bucket
  annotations:
    operator: Object bucket claims (Rook, NooBaa)
    source: https://github.com/kube-object-storage/lib-bucket-provisioner
    version: "5164e37"
spec:
  kinds: [ObjectBucketClaim.objectbucket.io]
  # The provisioner ignores every edit but one of additionalConfig.
  readyWhen: self.status.phase == 'Bound'
  failedWhen: self.status.phase == 'Failed'
  immutable: [spec.bucketName, spec.generateBucketName, spec.storageClassName]
